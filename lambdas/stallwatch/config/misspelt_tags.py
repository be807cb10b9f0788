"""Tells a tag that was meant for Stallwatch, but lacks its exact prefix, from one that is somebody else's."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

_PRODUCT = "stallwatch"
# In a whole key, leaving case and punctuation aside. With three, "stopwatch" and "smartwatch" would be ours.
_MOST_SLIPS = 2
_ON, _OFF = ("true", "yes", "on"), ("false", "no", "off", "alert")


class _Mention(NamedTuple):
    """A place in a key where the product's name stands, or nearly."""

    slips: int
    leads: bool
    is_whole_word: bool
    rest: str


def names_stallwatch(key: str) -> bool:
    return bool(_mentions(key))


def tag_meant(key: str, names: Iterable[str]) -> str | None:
    """Of `names`, the one that the key is within a slip or two of. A name's first word will do for all of it."""
    for name in names:
        for spelling in {"".join(words := _words(name)), words[0]}:
            for each in _mentions(key):
                if _slips(spelling, each.rest)[-1] <= min(_MOST_SLIPS - each.slips, len(spelling) // 4):
                    return name
    return None


def tries_to_switch(key: str, value: str) -> bool:
    """As `stallwatch=off` and `stallwatch-disabled=true` do, though neither is near any tag's name."""
    word = value.strip().lower()
    for each in _mentions(key):
        # The bare name with "true" asks for nothing. With any other value, it may.
        asks = word in _ON if each.rest else not each.slips and word not in (*_ON, "1")
        if each.leads and each.is_whole_word and each.slips <= 1 and (asks or word in _OFF):
            return True
    return False


@lru_cache(maxsize=4096)
def _mentions(key: str) -> tuple[_Mention, ...]:
    words, found = _words(key), []
    for first in range(len(words)):
        letters = "".join(words[first:])
        word_ends = {len("".join(words[first : last + 1])) for last in range(first, len(words))}
        for end, slips in enumerate(_slips(_PRODUCT, letters[: len(_PRODUCT) + _MOST_SLIPS])):
            # Hardly anyone slips twice and on the first letter, and "installwatch" is a program.
            if slips < _MOST_SLIPS or (slips == _MOST_SLIPS and letters[0] == _PRODUCT[0]):
                found.append(_Mention(slips, first == 0, end in word_ends, letters[end:]))
    return tuple(found)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold())


def _slips(right: str, typed: str) -> list[int]:
    """For each beginning of `typed`, how many letters were added, dropped, changed or swapped in writing `right`."""
    rows = [list(range(len(typed) + 1))]
    for i, letter in enumerate(right, 1):
        row = [i]
        for j, other in enumerate(typed, 1):
            fewest = min(rows[-1][j] + 1, row[-1] + 1, rows[-1][j - 1] + (letter != other))
            swapped = i > 1 and j > 1 and (right[i - 2], letter) == (other, typed[j - 2])
            row.append(min(fewest, rows[-2][j - 2] + 1) if swapped else fewest)
        rows.append(row)
    return rows[-1]
