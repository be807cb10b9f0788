"""All that the parser remembers, and its stored form: counters and digests, and never the log's text."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from stallwatch.parsers.logs.digests import LONG, pack, remember, unpack
from stallwatch.parsers.logs.track.counter import Track
from stallwatch.parsers.logs.track.frozen import FrozenLines
from stallwatch.parsers.logs.track.growth import Growth
from stallwatch.parsers.logs.track.history import CounterHistory, Shape
from stallwatch.parsers.logs.track.hosts import HostContext
from stallwatch.parsers.logs.track.models import ModelsSeen
from stallwatch.parsers.logs.track.novelty import Novelty
from stallwatch.parsers.logs.track.said_since_crash import SaidSinceCrash

STATE_VERSION = 3
MAX_STATE_BYTES = 40_000  # as JSON, compressed with zlib
_HOST_CONTEXTS = 256
# Version 1 did not say whether it had dropped anything. A state near its limits may have.
_CROWDED_BYTES, _CROWDED_MATCHES = 30_000, 1_024


@dataclass(slots=True)
class ParserState:
    history: CounterHistory = field(default_factory=CounterHistory)
    novelty: Novelty = field(default_factory=Novelty)
    contexts: dict[int, HostContext] = field(default_factory=dict)
    frozen: FrozenLines = field(default_factory=FrozenLines)
    growth: Growth = field(default_factory=Growth)
    models: ModelsSeen = field(default_factory=ModelsSeen)
    said_since_crash: SaidSinceCrash = field(default_factory=SaidSinceCrash)

    def context(self, host: str) -> HostContext:
        key = zlib.crc32(host.encode(errors="replace"))
        context = self.contexts.get(key) or HostContext()
        remember(self.contexts, key, context, _HOST_CONTEXTS)
        return context

    def dump(self) -> dict[str, Any]:
        history = self.history
        shapes: list[list[Any]] = [
            [key, _pack_pairs(s.ranks), [[host, *t.dump()] for host, t in s.hosts.items()], s.may_be_old, s.work]
            for key, s in history.shapes.items()
        ]
        state = {
            "version": STATE_VERSION,
            "shapes": shapes,
            "latest": {name: list(values) for name, values in sorted(history.latest.items())},
            "records": [[key, *position] for key, position in history.records.items()],
            "matches": _pack_pairs(history.matches),
            "forgot": [history.forgot_shapes, history.forgot_sources, history.forgot_matches, history.lacks_records],
            "work": history.work,
            "frozen": self.frozen.dump(),
            "growth": self.growth.dump(),
            "novelty": self.novelty.dump(),
            "contexts": [[key, context.dump()] for key, context in self.contexts.items()],
            "training": [context.dump_training() for context in self.contexts.values()],
            "models": self.models.dump(),
            "said_since_crash": self.said_since_crash.dump(),
        }
        if (size := _size(state)) > MAX_STATE_BYTES:
            state["training"] = [context.dump_training(briefly=True) for context in self.contexts.values()]
        while size > MAX_STATE_BYTES and (size := _size(state)) > MAX_STATE_BYTES:
            state["forgot"] = [True, True, history.forgot_matches, history.lacks_records]
            if shapes:
                _shed(shapes, share=1 - 0.95 * MAX_STATE_BYTES / size)
            elif state["contexts"]:
                state["contexts"], state["training"] = [], []
            else:
                return state | {"frozen": FrozenLines().dump()}  # all the rest has fixed limits
        return state

    @classmethod
    def load(cls, state: Mapping[str, Any] | None) -> "ParserState":
        """The stored state, or a fresh one if it can't be used. Lines then look new, which never stops a job."""
        try:
            if state is None or state["version"] not in (1, 2, STATE_VERSION):
                return cls()
            shapes = {
                int(key): Shape(_unpack_pairs(ranks), {int(row[0]): Track.load(row[1:]) for row in hosts}, *rest)
                for key, ranks, hosts, *rest in state["shapes"]
            }
            latest = {str(name): dict.fromkeys(map(int, values), True) for name, values in state["latest"].items()}
            matches = _unpack_pairs(state["matches"])
            if state["version"] == 1:
                # It followed fewer kinds of line, which to this version is the same as having forgotten them.
                forgot = (True, _size(state) > _CROWDED_BYTES, len(matches) >= _CROWDED_MATCHES, True)
                return cls(CounterHistory(shapes, latest, {}, matches, *forgot))
            records = {int(key): list(map(float, position)) for key, *position in state["records"]}
            history = CounterHistory(shapes, latest, records, matches, *map(bool, state["forgot"]))
            history.work = int(state.get("work", 0))
            contexts = zip_longest(state["contexts"], state.get("training", []))
            return cls(
                history,
                Novelty.load(state["novelty"]),
                {int(key): HostContext.load(stored, training) for (key, stored), training in contexts},
                FrozenLines.load(state.get("frozen", ["", 0])),
                Growth.load(state.get("growth", [])),
                ModelsSeen.load(state["models"]) if "models" in state else ModelsSeen(),
                SaidSinceCrash.load(state.get("said_since_crash")),
            )
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            return cls()


def _size(state: Mapping[str, Any]) -> int:
    return len(zlib.compress(json.dumps(state).encode()))


def _pack_pairs(pairs: dict[int, int]) -> str:
    return pack((source << 16 | said for source, said in pairs.items()), LONG)


def _unpack_pairs(packed: str) -> dict[int, int]:
    return {pair >> 16: pair & 0xFFFF for pair in unpack(packed, LONG)}


def _shed(shapes: list[list[Any]], share: float) -> None:
    """Forget about this share of what is stored, starting with the shapes that have been quiet longest."""
    excess = share * len(json.dumps(shapes))
    while shapes and (size := len(json.dumps(shapes[0]))) <= excess:
        excess -= size
        del shapes[0]
    if shapes:
        key, ranks, hosts, *rest = shapes[0]
        pairs, part = unpack(ranks, LONG), excess / size
        pairs, hosts = pairs[int(len(pairs) * part) + 1 :], hosts[int(len(hosts) * part) + 1 :]
        shapes[:1] = [[key, pack(pairs, LONG), hosts, *rest]] if pairs or hosts else []
