"""Counts the steps that Python's backtracking matcher may take over a line, in time linear in the line's length.

Each character that a pattern can consume is a place. The matcher tries every path from place to place in turn, so
its work is the number of paths, which can be added up a character at a time. Where unsure, the count errs high.

It reads patterns with `re`'s private parser, since nothing public will serve. `regex` has a timeout and RE2 needs none,
but both are native code, which the Lambda bundle can't hold, and RE2's ports lack lookarounds and backreferences.
An alarm signal works only on Unix and in the main thread, and a time limit would let a replay and the Lambda
disagree about the same line. If that parser ever yields a construct that is not known here, the pattern is refused.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from functools import cache, reduce
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any, NamedTuple

_CHARACTERS = ("LITERAL", "NOT_LITERAL", "ANY", "IN")
# Counted repeats are written out up to this many places, and beyond it are taken as endless.
_MOST_PLACES = 300
_START, _END = 0, 1
_UNKNOWN = re.compile("")

# The tests, such as \b, that must hold between two places.
Guards = frozenset[re.Pattern[str]]
# In how many ways each place is reached or left, under each set of guards.
Ways = Counter[tuple[int, Guards]]
_NONE: Guards = frozenset()


class UnknownConstruct(Exception):
    """Its cost can't be counted, and to take it as free could let a check hang."""


class _Part(NamedTuple):
    empty: Counter[Guards]
    first: Ways
    last: Ways


def _nothing(*guards: re.Pattern[str]) -> _Part:
    return _Part(Counter({frozenset(guards): 1}), Counter(), Counter())


def _either(one: _Part, other: _Part) -> _Part:
    return _Part(one.empty + other.empty, one.first + other.first, one.last + other.last)


def _guarded(ways: Ways, empty: Counter[Guards]) -> Ways:
    joined: Ways = Counter()
    for (place, guards), count in ways.items():
        for more, times in empty.items():
            # Optional tests in a row would double the sets each time. A guard that is left out only adds paths.
            joined[place, guards | more if len(guards | more) <= 2 else frozenset([_UNKNOWN])] += count * times
    return joined


class PathCounter:
    def __init__(self, pattern: str) -> None:
        parsed = _parser.parse(pattern)
        self._tests: list[re.Pattern[str]] = [re.compile("(?s)."), re.compile("(?!)")]
        self._samples = set("0a A_-.,:=/é\t")
        self._groups: dict[int, Any] = {}
        self._next: defaultdict[int, Ways] = defaultdict(Counter)
        # A search may begin anywhere, as if the pattern began with a repeat of any character.
        start, end = (Counter({(place, _NONE): 1}) for place in (_START, _END))
        self._link(start, start)
        whole = self._sequence(parsed, parsed.state.flags)
        self._join(self._join(_Part(Counter(), start, start), whole), _Part(Counter(), end, Counter()))
        # From these places a match is certain, so the matcher never comes back to try another path to them.
        self._sure = {place for place, ways in self._next.items() if (_END, _NONE) in ways}
        self._tries = {place: ways.total() for place, ways in self._next.items()}
        self._fitting = cache(lambda char: {place for place, test in enumerate(self._tests) if test.match(char)})

    def affordable(self, text: str, budget: int, *, anything: bool = False) -> int:
        """How many characters can be searched in `budget` steps, or -1. With `anything`, whatever they are."""
        paths, everywhere = {_START: 1}, set(range(len(self._tests))) - {_END}
        for index in range(len(text) + 1):
            if (budget := budget - sum(count * self._tries.get(place, 1) for place, count in paths.items())) < 0:
                return index - 1
            fitting = everywhere if anything else self._fitting(text[index : index + 1])
            onward: defaultdict[int, int] = defaultdict(int)
            for place, count in paths.items():
                for (target, guards), times in self._next[place].items():
                    if target in fitting and (anything or all(guard.match(text, index) for guard in guards)):
                        onward[target] += count * times
            paths = {place: 1 if place in self._sure else count for place, count in onward.items()}
        return len(text)

    def awkward_lines(self, laps: int) -> Iterator[str]:
        """For each repeat, a line that leads into it and then goes round and round."""
        by_reach = sorted(self._samples, key=lambda char: (-len(self._fitting(char)), char))
        letters = [next((char for char in by_reach if test.match(char)), "0") for test in self._tests]
        leads = self._routes(_START, letters)
        lines = (
            lead + lap * laps
            for place, lead in leads.items()
            if place > _END and (lap := self._routes(place, letters).get(place))
        )
        return iter(dict.fromkeys(["", *(letter * laps for letter in letters), *lines]))

    def _routes(self, origin: int, letters: list[str]) -> dict[int, str]:
        routes, waiting = dict[int, str](), deque([(origin, "")])
        while waiting:
            place, text = waiting.popleft()
            for target, _ in self._next[place]:
                if target not in routes:
                    routes[target] = text + letters[target]
                    waiting.append((target, routes[target]))
        return routes

    def _link(self, last: Ways, first: Ways) -> None:
        for (place, guards), count in last.items():
            self._next[place].update(_guarded(first, Counter({guards: count})))

    def _join(self, head: _Part, tail: _Part) -> _Part:
        self._link(head.last, tail.first)
        through = _guarded(Counter({(_START, guards): count for guards, count in head.empty.items()}), tail.empty)
        empty = Counter({guards: count for (_, guards), count in through.items()})
        return _Part(empty, head.first + _guarded(tail.first, head.empty), tail.last + _guarded(head.last, tail.empty))

    def _sequence(self, nodes: Any, flags: int) -> _Part:
        return reduce(self._join, (self._node(kind, value, flags) for kind, value in nodes), _nothing())

    def _compiled(self, kind: Any, value: Any, flags: int) -> re.Pattern[str]:
        state = _parser.State()
        state.flags = flags
        compiled: re.Pattern[str] = _compiler.compile(_parser.SubPattern(state, [(kind, value)]))
        return compiled

    def _node(self, kind: Any, value: Any, flags: int) -> _Part:
        if kind.name in _CHARACTERS:
            return self._character(kind, value, flags)
        match kind.name:
            case "AT" | "FAILURE":
                return _nothing(self._compiled(kind, value, flags))
            case "BRANCH":
                return reduce(_either, (self._sequence(option, flags) for option in value[1]))
            case "SUBPATTERN":
                self._groups[value[0]] = value[3]
                return self._sequence(value[3], (flags | value[1]) & ~value[2])
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                return self._repeat(value[0], value[1], value[2], flags, possessive=kind.name == "POSSESSIVE_REPEAT")
            case "ATOMIC_GROUP" if len(value) == 1 and value[0][0].name == "MAX_REPEAT":
                return self._node(_parser.POSSESSIVE_REPEAT, value[0][1], flags)
            case "ATOMIC_GROUP":
                return self._sequence(value, flags)
            case "ASSERT" | "ASSERT_NOT" if all(inner.name in _CHARACTERS for inner, _ in value[1]):
                return _nothing(self._compiled(kind, value, flags))
            case "ASSERT" | "ASSERT_NOT":
                # A side road, whose paths cost steps and lead nowhere.
                return _nothing(_UNKNOWN)._replace(first=self._sequence(value[1], flags).first)
            case "GROUPREF":
                return self._join(self._sequence(self._groups[value], flags), _nothing(_UNKNOWN))
            case "GROUPREF_EXISTS":
                options = _either(self._sequence(value[1], flags), self._sequence(value[2] or (), flags))
                return self._join(_nothing(_UNKNOWN), options)
        raise UnknownConstruct(kind.name)

    def _character(self, kind: Any, value: Any, flags: int) -> _Part:
        for item, detail in value if kind.name == "IN" else [(kind, value)]:
            self._samples |= set(map(chr, {"LITERAL": [detail], "RANGE": detail}.get(item.name, ())))
        self._tests.append(self._compiled(kind, value, flags))
        here = Counter({(len(self._tests) - 1, _NONE): 1})
        return _Part(Counter(), here, here)

    def _repeat(self, least: int, most: int, body: Any, flags: int, *, possessive: bool) -> _Part:
        before, endless = len(self._tests), most == _parser.MAXREPEAT
        once, count = self._sequence(body, flags), max(1, least if endless else most)
        exact = count == 1 or len(self._tests) + count * max(1, len(self._tests) - before) <= _MOST_PLACES
        copies = [once, *(self._sequence(body, flags) for _ in range(count - 1 if exact else 0))]
        if endless or not exact:
            # Rounds that must be made can each be empty or not, which doubles the paths.
            for _ in range(2 if once.empty and least > 1 and not exact else 1):
                self._link(copies[-1].last, copies[-1].first)
        whole = _nothing() if exact or least <= 1 else _nothing(_UNKNOWN)
        for index, copy in reversed(list(enumerate(copies))):
            whole = self._join(copy, whole)
            whole = whole if index < least else _either(whole, _nothing())
        if possessive and endless and len(body) == 1 and body[0][0].name in _CHARACTERS:
            return self._join(whole, _nothing(self._compiled(_parser.ASSERT_NOT, (1, body), flags)))
        return whole
