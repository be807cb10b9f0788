"""Gives each number in a line a role, from its own label and from its neighbours."""

import re
from dataclasses import dataclass, field

from stallwatch.parsers.logs.classify import vocabulary as words
from stallwatch.parsers.logs.classify.clauses import Activity, activity_of, clause_after, words_in
from stallwatch.parsers.logs.classify.labels import Label, Role, role_of, unit_after
from stallwatch.parsers.logs.classify.tokens import BAR

METRICS = (Role.LOSS, Role.SCORE)
POSITIONS = (Role.COUNTER, Role.TALLY)

_OUT_OF = re.compile(r"(?:[kKMGTB]?i?B?| [kKMGT]i?B)\]? *+(?:/|of|out of) *+\[?")
_COUNT_THEN_BAR = re.compile(rf"[A-Za-z]{{0,12}}+ ?[a-z]{{0,12}}+ ?{BAR}|/(?:Unknown|\?)")
_PLURAL_AFTER = re.compile(r"(?: ?% of|[kKM])? ([a-z]++)(?![_/=])")
_COMMA = re.compile(", ++")
_PERCENT_DONE = re.compile(rf" ?%(?: ?{BAR}| (?:done|complete))")


@dataclass(slots=True)
class Number:
    index: int
    label: Label
    before: str
    after: str
    role: Role
    name: str = ""
    total: int | None = None
    after_total: str = ""
    following: list[str] = field(default_factory=list)  # the first words after it and its unit or total
    activity: Activity = Activity.NONE  # of its label and of those words


def assign_roles(pieces: tuple[str, ...], has_bar: bool) -> list[Number]:
    numbers: list[Number] = []
    before = pieces[0]
    for index, after in enumerate(pieces[1:]):
        label = Label.before(before)
        unit, rest = unit_after(after)
        if _is_part_of_name(before, label, after):
            before = before[-120:] + after
            continue
        if _is_after_prefix(before, rest) and role_of(label, unit) not in (*METRICS, *POSITIONS):
            label = Label.before("")
        number = Number(index, label, pieces[index], after, role_of(label, unit))
        is_last = index == len(pieces) - 2
        trailing = words_in(clause_after(rest, is_last))
        number.following = trailing[:2]
        number.activity = label.activity | activity_of(" ".join(number.following))
        if number.role in POSITIONS:
            number.name = words.COUNTERS.get(label.last) or words.TALLIES.get(label.last, "sample")
        if numbers:
            _relate(number, numbers[-1], unit, has_bar, pieces[0])
        if number.role in (Role.UNKNOWN, Role.AMOUNT):
            _read_ahead(number, is_last)
        if trailing and number.role in (Role.UNKNOWN, Role.AMOUNT, Role.TALLY):
            _take_label_after(number, trailing)
        numbers.append(number)
        before = rest
    _name_bracketed_pair(numbers)
    return numbers


def _name_bracketed_pair(numbers: list[Number]) -> None:
    """Reads `[3,  200] loss: 0.5`, as PyTorch's tutorials print it, as an epoch and a batch."""
    for epoch, batch, metric in zip(numbers, numbers[1:], numbers[2:], strict=False):
        is_pair = epoch.before.endswith("[") and _COMMA.fullmatch(epoch.after) and batch.after.startswith("] ")
        if is_pair and not epoch.label.clause and metric.role is Role.LOSS:
            epoch.role, epoch.name, batch.role, batch.name = Role.COUNTER, "epoch", Role.COUNTER, "batch"


def _is_after_prefix(before: str, after: str) -> bool:
    """Whether the number follows a prefix, as in `gpu | 7it`, and not a row's name, as in `| gpu | 7 |`."""
    return before.rstrip(" [").endswith("|") and (before.count("|") == 1 or after.strip()[:1] not in ("|", ""))


def _is_part_of_name(before: str, label: Label, after: str) -> bool:
    """Whether the digits are part of a name, as in top5, l2, valid_0's and P0."""
    if not before[-1:].isalpha() and before[-1:] not in ("_", "@"):
        return False
    if label.last in words.COUNTERS or label.last in ("rank", "default"):
        return False
    return len(label.last) <= 2 or after[:1] in (":", "=", "'", '"', "_", "-", "@") or label.is_loss


def _relate(number: Number, previous: Number, unit: Role | None, has_bar: bool, description: str) -> None:
    """Reads a number together with the one before it: as its total, as more of the same, or as a round's metric."""
    if previous.name == "%" and BAR in number.before + number.after:
        number.activity = previous.label.activity  # a bar's description comes before its percentage
    if _OUT_OF.fullmatch(number.before):
        number.activity = previous.activity = previous.activity | (
            Activity.NONE if BAR in number.after else number.activity
        )
        previous.after_total, previous.following = number.after, number.following
        drawn = has_bar and (_COUNT_THEN_BAR.match(number.after) is not None or _follows_bar(previous, description))
        bare = previous.role in (Role.UNKNOWN, Role.TALLY) and unit is None
        if previous.role is Role.COUNTER or drawn or bare:
            previous.role, previous.total, number.role = Role.COUNTER, number.index, Role.TOTAL
    elif number.role is Role.UNKNOWN and words.FILLERS.issuperset(number.label.clause):
        _inherit(number, previous)
    elif previous.role is Role.UNKNOWN and _is_round(previous) and (number.role in METRICS or "\t" in previous.after):
        previous.role, previous.name = Role.COUNTER, "round"


def _follows_bar(number: Number, description: str) -> bool:
    """Whether it is one of the amounts that a bar draws, and the bar is not a monitor's."""
    return number.before.rstrip().endswith(BAR) and words.GAUGES.isdisjoint(words_in(description))


def _inherit(number: Number, previous: Number) -> None:
    if previous.role is Role.COUNTER and "loss" in previous.label.clause:  # loss at step 10: 0.5
        number.role, number.label = Role.LOSS, previous.label
    elif previous.role is Role.GAUGE and "load" in previous.label.clause and number.before == ", ":
        number.role, number.label = Role.GAUGE, previous.label  # load average: 1.0, 0.9, 0.8


def _is_round(number: Number) -> bool:
    """Whether it is the round with which the boosting libraries begin a line: "[12]" or "12:"."""
    bracketed = number.before.endswith("[") and number.after.startswith("]")
    if bracketed and number.after.startswith("]\t"):
        return True
    return not number.label.clause and (bracketed or number.after.startswith(":"))


def _take_label_after(number: Number, trailing: list[str]) -> None:
    """Names a number by the label after it: `0.53 avg loss`, `0.81 = Validation score`, `120 iter,`, `3rd epoch`."""
    if trailing[0] in ("st", "nd", "rd", "th") and len(trailing) > 1:
        trailing = trailing[1:2]
    if len(trailing) > 3 or not (number.role is Role.TALLY or words.FILLERS.issuperset(number.label.clause)):
        return
    label = Label.before("_".join(trailing))
    role = role_of(label, None)
    if role in METRICS and not label.activity and trailing[0] not in words.TALLIES:
        number.role, number.label, number.name = role, label, ""
    elif role is Role.COUNTER and number.role is Role.UNKNOWN and trailing[0] == label.last:
        number.role, number.name = role, words.COUNTERS[label.last]


def _read_ahead(number: Number, is_last: bool) -> None:
    """Gives its role to a number that is named by what follows it."""
    noun = _PLURAL_AFTER.match(number.after)
    # In "7 steps: 12" the word belongs to the next number.
    word = noun[1] if noun and (is_last or number.after[noun.end() :].strip(" :=")) else ""
    is_share_done = "progress" in number.label.clause or number.before.rstrip().endswith(BAR)
    if _PERCENT_DONE.match(number.after) or (number.after.startswith("%") and is_share_done):
        number.role, number.name = Role.COUNTER, "%"
    elif _COUNT_THEN_BAR.match(number.after):
        number.role = Role.COUNTER
    elif word in words.TALLIES and words.CLOCKS.isdisjoint(number.label.clause):
        number.role, number.name = Role.TALLY, "%" if "%" in number.after[:2] else words.TALLIES[word]
    elif words.LOOSE_TIME_UNIT.match(number.after) or word in words.RETRIES or word in words.CLOCKS:
        number.role = Role.IGNORED
    elif word in words.GAUGES:
        number.role = Role.GAUGE
