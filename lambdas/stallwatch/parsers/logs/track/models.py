"""Tells a job that trains several trials, folds or models from one that trains a single model."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from stallwatch.model.health import Models
from stallwatch.parsers.logs.classify.line import ParsedLine
from stallwatch.parsers.logs.digests import digest, pack, remember, unpack
from stallwatch.parsers.logs.grade import Failure

_NOUNS = "trial|fold|model|seed|candidate|config(?:uration)?|experiment|member|estimator|architecture|backbone|variant"
_VERBS = "train(?:ing)?|fit(?:ting)?|trying|running|starting|tuning"
# Each gives the words that stay the same from one model to the next, and the name or number that does not.
_NAMINGS = (
    rf"(?<![\w/=.-])(?P<kind>{_NOUNS}|run|cv|split)[ _#:]{{0,3}}(?P<name>\d{{1,4}}) ?(?:/|of) ?(?P<total>\d{{1,4}})\b",
    r"(?<![\w/=.-])(?P<kind>trial|fold)(?:[ _]?(?:id|no|number))?[ _#:=]{0,3}(?P<name>\d{1,5})\b(?![/-]|\.\w)",
    rf"(?P<kind>(?:\b(?:{_VERBS})|[=*#-]{{2}}) (?:{_NOUNS}))[ #:='\"]{{1,4}}(?P<name>\w[\w./-]{{0,80}}+)",
    rf"\b(?P<kind>{_NOUNS})[ #:'\"]{{1,3}}(?P<name>\w[\w./-]{{0,80}}+)['\"]? (?:failed|crashed|raised)",
    r"\b(?P<kind>training|fitting) (?P<name>(?=[a-z]+[\d_-]|(?-i:[A-Z]\w*[A-Z]))[\w./-]{3,80}+)\W*$",
)
_NAMES = tuple(re.compile(pattern, re.I) for pattern in _NAMINGS)
# A plain word may be part of a sentence, as in "Training complete", until the job is known to train several models.
_PLAIN_NAME = re.compile(r"(?i)\b(?P<kind>training|fitting) (?P<name>[a-z]{3,40}+)\W*$")
# It says that there will be several, before the first has a name.
_SEARCH = re.compile(
    r"(?i)\bstudy created|(?<![\w.])(?:[2-9]|[1-9]\d+)[ -](?:folds?|trials|candidates|models|seeds)\b(?![:=])"
    r"|\b(?:grid|random|parameter|hyperparameter|starting) (?:search|sweep)\b|\bcross[ -]validation\b(?![:=])"
    # A setting gives their number, or lists them.
    r"|(?:(?<![\w/.-])|--|SM_HP_)(?:(?:(?:n|num|k)[_-]?)?(?:folds|trials)|(?:n|num)[_-](?:seeds|models))"
    r"[\"']? ?[:= ] ?[\"']?(?:[2-9]|[1-9]\d+)(?![\w./%:-])"
    r"|(?:(?<![\w/.-])(?<!worker )(?<!rank )|--|SM_HP_)(?:folds|seeds)[\"']? ?[:= ] ?[\"']?[\[(]\d++, ?\d"
)
# It says in so many words, and not of an epoch, that one piece of training is over.
_FINISHED = re.compile(r"(?i)\b(?:(?:finished|done|completed) training|training (?:finished|done|completed?))\W*$")
_DIGITS_ALIKE = str.maketrans("0123456789", "2" * 10)
# What follows the noun in a plain sentence, and the stamp that a relaunch gives the same model anew.
_NOT_A_NAME = re.compile(r"(?i)(?:on|in|at|to|is|of|for|with|from|and|has|using|training|load\w*|\D+ed)\.*$|.*\d{6}")
_ABOUT_FILES = re.compile(r"(?i)load|sav(?:e|ing)|shard|retry|attempt")
_LONGEST_LINE, _REMEMBERED, _SERIES = 400, 64, 4
_WHOLE_RUN = ("epoch", "round", "tree")


@lru_cache(maxsize=512)
def _may_name(text: str) -> bool:
    """Worked out once for lines that differ only in their digits."""
    return any(pattern.search(text) for pattern in (_SEARCH, _FINISHED, _PLAIN_NAME, *_NAMES))


@dataclass(slots=True)
class ModelsSeen:
    models: Models = Models.ONE
    names: dict[int, bool] = field(default_factory=dict)
    kinds: dict[int, bool] = field(default_factory=dict)
    # The last epoch in each kind of line, since the last crash.
    epochs: dict[int, float] = field(default_factory=dict)

    def follow(self, line: ParsedLine, text: str) -> bool:
        """Whether the line names a model that follows another, or says that one is finished."""
        self._follow_epochs(line)
        if len(text) > _LONGEST_LINE or not _may_name(text.translate(_DIGITS_ALIKE)):
            return False
        if _FINISHED.search(text) and not (line.counts or line.failure):
            return True
        if _SEARCH.search(text):
            self.models = max(self.models, Models.MAYBE_SEVERAL)
        namings = (*_NAMES, _PLAIN_NAME) if self.models is Models.SEVERAL else _NAMES
        found = next(filter(None, (pattern.search(text) for pattern in namings)), None)
        if found is None or _NOT_A_NAME.match(found["name"]) or _ABOUT_FILES.search(text, 0, found.start()):
            return False
        kind = found["kind"].lower()
        is_new = not remember(self.names, digest(f"{kind} {found['name']}"), True, _REMEMBERED)
        follows = bool(remember(self.kinds, digest(kind), True, _REMEMBERED)) and is_new
        if follows or int(found.groupdict().get("total") or 0) > 1:
            self.models = Models.SEVERAL
        elif kind.endswith(("trial", "fold")) or found["name"].isdigit():
            self.models = max(self.models, Models.MAYBE_SEVERAL)
        return follows

    def _follow_epochs(self, line: ParsedLine) -> None:
        """Epochs that count from the start again, with no crash to explain it, are those of another model."""
        if line.failure is Failure.CRASH:
            self.epochs.clear()
        if not line.counts or (count := line.nested_counts[0]).name not in _WHOLE_RUN:
            return
        last = remember(self.epochs, line.layout.shape, count.value, _SERIES) or 0
        # A slow rank may be a whole epoch behind.
        if count.value <= 1 and last - count.value > (1 if count.value.is_integer() else 0.5):
            self.models = max(self.models, Models.MAYBE_SEVERAL)

    def dump(self) -> list[Any]:
        return [int(self.models), pack(self.names), pack(self.kinds), [list(pair) for pair in self.epochs.items()]]

    @classmethod
    def load(cls, stored: list[Any]) -> "ModelsSeen":
        models, names, kinds, epochs = stored
        known = (dict.fromkeys(unpack(packed), True) for packed in (names, kinds))
        return cls(Models(models), next(known), next(known), {int(shape): float(last) for shape, last in epochs})
