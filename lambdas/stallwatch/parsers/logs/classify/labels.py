"""What one number is, judged by the words before it and the unit after it."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

from stallwatch.parsers.logs.classify import vocabulary as words
from stallwatch.parsers.logs.classify.clauses import Activity, activity_of, own_words, words_in
from stallwatch.parsers.logs.classify.tokens import BAR, GAP, PATH


class Role(Enum):
    COUNTER = auto()  # step 12, 60/10000
    TALLY = auto()  # total_timesteps 2048
    TOTAL = auto()  # the 10000 of 60/10000
    LOSS = auto()
    SCORE = auto()  # accuracy, reward
    GRADIENT = auto()  # its norm
    RANK = auto()
    SETTING = auto()  # --epochs 20, batch_size=32
    RATE = auto()
    TRAFFIC = auto()  # the unit of bytes a second, which makes a rate or a gauge
    AMOUNT = auto()  # bytes or percent, of a resource or of work
    GAUGE = auto()
    DURATION = auto()
    IGNORED = auto()  # clocks, retries, ids
    UNKNOWN = auto()


_CLAUSE_END = re.compile(rf"[,;{{}}|\]{BAR}{GAP}{PATH}]| - |\.\s")
_PER_TIME = re.compile(r"\w/(?:s|sec|second|min)\)?$")
_BEFORE_VALUE = " \t=:'\"[(#>|│┃*~+"
_UNITS = (
    (words.RATE_UNIT, Role.RATE),
    (words.TIME_UNIT, Role.DURATION),
    (words.SENSOR_UNIT, Role.GAUGE),
    (words.SIZE_UNIT, Role.AMOUNT),
)
_TOPICS = (
    (words.RETRIES, Role.IGNORED),
    (words.CLOCKS, Role.IGNORED),
    (words.RATES, Role.RATE),
    (words.SCORES, Role.SCORE),
    (words.GAUGES, Role.GAUGE),
)


@dataclass(frozen=True, slots=True)
class Label:
    """The words that lead up to a number."""

    clause: list[str]  # the last few, back to a comma or the like
    name: list[str]  # those of the last identifier: train, loss, step for "train_loss_step"
    phrase: list[str]  # those of the clause that follow any prefix
    is_flag: bool
    is_per_time: bool  # tokens/s
    activity: Activity  # of the phrase

    @classmethod
    @lru_cache(maxsize=2048)
    def before(cls, piece: str) -> "Label":
        tokens = _CLAUSE_END.split(piece[-120:].rstrip(_BEFORE_VALUE))[-1].replace("(", " ").split()
        names = [found for token in tokens if (found := words_in(token))]
        clause = [word for name in names for word in name][-8:]
        while len(names) > 1 and words.FILLERS.issuperset(names[-1]):
            names.pop()
        name = names[-1] if names else []
        while len(name) > 1 and name[-1] in words.FILLERS:
            name = name[:-1]
        is_per_time = bool(tokens) and _PER_TIME.search(tokens[-1]) is not None
        phrase = own_words(" ".join(tokens[-1:] if piece.endswith("=") else tokens))
        is_flag = bool(name) and tokens[-1].lstrip("\"'[").startswith("--")
        return cls(clause, name, phrase, is_flag, is_per_time, activity_of(" ".join(phrase)))

    @property
    def last(self) -> str:
        return self.name[-1] if self.name else ""

    @property
    def qualifier(self) -> str:
        """The word before the last: "max" in "max_step" and in "max step"."""
        earlier = self.clause[: len(self.clause) - self.clause[::-1].index(self.last) - 1] if self.last else []
        return earlier[-1] if earlier else ""

    @property
    def is_loss(self) -> bool:
        named = any(word.endswith(("loss", "losses")) for word in self.name)
        return named and words.NOT_A_LOSS.isdisjoint([*self.name, self.qualifier])

    @property
    def is_gradient(self) -> bool:
        named = self.last in ("gnorm", "gradnorm", "grad") or (
            self.last == "norm" and self.qualifier.startswith("grad")
        )
        return named and {"max", "clip"}.isdisjoint(self.clause[-3:])


def unit_after(piece: str) -> tuple[Role | None, str]:
    """The role that a unit at the start of the piece gives to the number before it, and the rest of the piece."""
    for pattern, role in _UNITS:
        if match := pattern.match(piece):
            is_traffic = role is Role.RATE and words.SIZE_UNIT.match(piece)
            return Role.TRAFFIC if is_traffic else role, piece[match.end() :]
    return None, piece


def role_of(label: Label, unit: Role | None) -> Role:
    if label.is_flag:
        return Role.SETTING
    if unit is Role.TRAFFIC:
        return Role.RATE if words.GAUGES.isdisjoint(label.clause) else Role.GAUGE
    if unit in (Role.DURATION, Role.RATE):
        return unit
    if label.is_loss:
        return Role.LOSS
    if label.is_gradient:
        return Role.GRADIENT
    if unit is None and (role := _position_role(label)):
        return role
    return _topic_role(label, unit)


def _position_role(label: Label) -> Role | None:
    last, qualifier = label.last, label.qualifier
    if last in ("rank", "mpirank", "default"):
        # Several processes share a data-parallel or node rank, so it doesn't name one of them.
        return Role.IGNORED if qualifier in ("dp", "tp", "pp", "parallel", "node") else Role.RANK
    if last not in words.COUNTERS and last not in words.TALLIES:
        is_count = {"samples", "tokens", "examples"} & set(label.name) and {"consumed", "seen"} & set(label.clause)
        return Role.TALLY if is_count else None
    joined = label.name[:-1]
    if qualifier in ("per", "skipped", "queued", "pending", "prefetched", "unix") or "since" in label.clause[-3:]:
        return Role.IGNORED
    if last in words.TALLIES:
        return Role.TALLY
    if not words.CLOCKS.isdisjoint(joined) and joined != ["time"]:
        return Role.IGNORED
    is_setting = not words.SETTINGS.isdisjoint(joined) or qualifier in ("max", "every", "best")
    return Role.TALLY if is_setting else Role.COUNTER


def _is_time_since(label: Label) -> bool:
    return "since" in label.phrase[1:] and label.phrase[label.phrase.index("since", 1) - 1] in words.CLOCKS


def _topic_role(label: Label, unit: Role | None) -> Role:
    is_per_time = "per" in label.clause[-2:] or (label.last == "sec" and label.qualifier in words.COUNTED)
    if label.is_per_time or (is_per_time and label.last in words.CLOCKS):
        return Role.RATE
    for topic, role in _TOPICS:
        if not topic.isdisjoint(label.name):
            return Role.GAUGE if role is Role.SCORE and label.qualifier == "health" else role
    if unit is not None:
        return unit
    if label.last in words.IDS:
        return Role.IGNORED
    if label.last in ("size", "seed", "interval"):
        return Role.SETTING
    # "elapsed so far: 12", "retry count 3", "memory peak 9"
    if label.qualifier in words.GAUGES:
        return Role.GAUGE
    if label.qualifier in words.RETRIES or "elapsed" in label.clause[-3:] or _is_time_since(label):
        return Role.IGNORED
    return Role.UNKNOWN
