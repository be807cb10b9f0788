"""Users' regular expressions, which must never hang a check."""

from __future__ import annotations

import re
from functools import lru_cache

from stallwatch.config.backtracking import PathCounter, UnknownConstruct

# Enough to try every start against every end of a 4,000-character line a few times over.
MOST_STEPS = 50_000_000
# A pattern that runs out of steps in this few rounds of a repeat would fail on ordinary lines, so it is refused.
_ORDINARY_LAPS = 40
_LONG_LINE = 1000


class BoundedPattern:
    """Searches as much of a line, from its start, as it can within MOST_STEPS. That is nearly always all of it."""

    def __init__(self, pattern: str) -> None:
        self.pattern, self._compiled, self._paths = pattern, re.compile(pattern), PathCounter(pattern)
        self._always_affordable = self._paths.affordable(" " * _LONG_LINE, MOST_STEPS, anything=True)

    def search(self, text: str) -> re.Match[str] | None:
        end = len(text) if len(text) <= self._always_affordable else self._paths.affordable(text, MOST_STEPS)
        match = self._compiled.search(text, 0, end)
        # Where the line was cut is not where it ends, nor where a number in it ends.
        return None if match and match.end() == end < len(text) else match

    def line_that_hangs(self) -> str | None:
        lines = self._paths.awkward_lines(_ORDINARY_LAPS) if self._always_affordable < _LONG_LINE else ()
        return next((line for line in lines if self._paths.affordable(line, MOST_STEPS) < len(line)), None)


@lru_cache(maxsize=256)
def usable_pattern(pattern: str) -> BoundedPattern:
    """Raises a ValueError that says what is wrong with it."""
    try:
        bounded = BoundedPattern(pattern)
    except OverflowError:
        raise ValueError(f"{pattern!r} has a repeat count that is too large; use + or * instead") from None
    except RecursionError:
        raise ValueError(f"{pattern[:40]!r}... has too many groups inside each other") from None
    except UnknownConstruct as construct:
        raise ValueError(
            f"{pattern!r} can't be shown to be safe with this version of Python, which reads part of it as {construct}"
        ) from None
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression ({error})") from None
    if (line := bounded.line_that_hangs()) is not None:
        raise ValueError(
            f"{pattern!r} could hang a check on a line such as {line[:30]!r}...: its repeats can match the same text"
            " in too many ways. Take out a repeat inside a repeat, or put fixed text between those that overlap"
        )
    if bounded.search(""):
        raise ValueError(f"{pattern!r} matches every line")
    return bounded
