"""What is remembered of the probe's reports. It is stored, so a field keeps its name, meaning and default."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from stallwatch.model.codec import Stored
from stallwatch.model.probe_report import Place, Worker


@dataclass(frozen=True, kw_only=True)
class ProbedHost(Stored):
    """As of its latest report."""

    through: float
    world_size: int = 0
    # Since when its reports have had no hole, and have shown neither a step nor doubt.
    still_since: float | None = None
    # The same for a host that spins, in what may be work or a wait for a collective that the probe can't see.
    spinning_since: float | None = None
    # The rest is kept only of a host that is still or spins. Since when the same ranks have been waiting or gone.
    unchanged_since: float = 0
    ranks: tuple[int, ...] = ()
    waiting: tuple[int, ...] = ()
    gone: tuple[int, ...] = ()
    reads_gpus: bool = False
    # The ranks at each place, by its key in `ProbeState.places`.
    places: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    # One of its ranks has stopped reporting.
    has_silent_rank: bool = False

    @property
    def workless_since(self) -> float | None:
        return self.still_since if self.spinning_since is None else self.spinning_since


@dataclass(frozen=True, kw_only=True)
class Work(Stored):
    """Something that may or may not be work."""

    at: float
    host: str
    # What follows "is", as in "computing".
    doing: str
    worker: Worker | None = None


@dataclass(frozen=True, kw_only=True)
class ProbeState(Stored):
    hosts: Mapping[str, ProbedHost] = field(default_factory=dict)
    # Only the rarest and the commonest are kept.
    places: Mapping[str, Place] = field(default_factory=dict)
    last_work: Work | None = None
    # The ranks have gone on from what looked like a deadlock, as they do when one has only posted a receive.
    got_past_deadlock: bool = False
