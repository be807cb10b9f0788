"""What a host's earlier lines add to its next one: a table's header, a loss's step, a skipped step."""

from dataclasses import dataclass, field
from typing import Any

from stallwatch.parsers.logs.classify.line import ParsedLine
from stallwatch.parsers.logs.classify.tables import Header
from stallwatch.parsers.logs.digests import remember
from stallwatch.parsers.logs.grade import Count, CounterReading, TrainingHealth
from stallwatch.parsers.logs.track.skips import Skips

_HEADERS = 3
# A counter that stands still through so many new losses is not theirs.
_LOSSES_PER_STEP = 32


@dataclass(slots=True)
class HostContext:
    headers: dict[Header, bool] = field(default_factory=dict)
    step: CounterReading | None = None  # the step counter or bar that moved last
    losses_at_step: int = 0
    has_trained: bool = False  # it has printed a training loss
    skips: Skips = field(default_factory=Skips)

    def note_header(self, header: Header) -> None:
        remember(self.headers, header, True, _HEADERS)

    def counter(self, line: ParsedLine, moved: bool) -> CounterReading | None:
        carries_loss = line.health is not None
        if not line.counts and not carries_loss:
            return None
        only_scores = carries_loss and line.layout.metrics.only_scores
        own = CounterReading(line.series, line.nested_counts, carries_loss, only_scores)
        if line.has_step:
            # A bar that goes over old steps again is no progress, but it is where the next loss belongs.
            is_elsewhere = own.counts[-1].total and own.counts != (self.step and self.step.counts)
            if (moved or (is_elsewhere and not line.layout.is_heartbeat)) and not line.layout.is_held_out:
                # A bar that has ended may be that of loading or of evaluation.
                has_ended = 0 < own.counts[-1].total <= own.counts[-1].value
                self.step, self.losses_at_step = None if has_ended else own, 0
        elif carries_loss and self.step:
            self.losses_at_step += moved
            if self.losses_at_step <= _LOSSES_PER_STEP:
                return CounterReading(self.step.series, self.step.counts, True, only_scores)
        return own

    def health(self, line: ParsedLine, at: float) -> tuple[TrainingHealth | None, bool]:
        """What the line says of training, and whether the skips that it tells of are exactly counted."""
        metrics, health = line.layout.metrics, None if line.skip else line.health
        self.has_trained |= bool(metrics.losses)
        share = self.skips.follow(line, at, self.has_trained)
        if share and health is not TrainingHealth.NAN_LOSS:
            return TrainingHealth.SKIPPED if share.is_nearly_all else TrainingHealth.STEPPED, share.is_exact
        # Once there is a loss to go by, a line of scores alone may be an evaluator's.
        return None if metrics.only_scores and self.has_trained else health, False

    def dump(self) -> list[Any]:
        step = self.step and [self.step.series, [list(count) for count in self.step.counts]]
        counted = self.skips.counted and list(self.skips.counted)
        # The fourth and fifth places are no longer used.
        return [[list(header) for header in self.headers], step, self.losses_at_step, False, None, counted]

    def dump_training(self, *, briefly: bool = False) -> list[Any]:
        """It is stored apart, because earlier releases read exactly the places that `dump` gives.

        `briefly` leaves out the tallies of a host that has skipped nothing yet.
        """
        return [self.has_trained, None if briefly and self.skips.skipped_at < 0 else self.skips.dump()]

    @classmethod
    def load(cls, stored: list[Any], training: list[Any] | None) -> "HostContext":
        headers, step, losses_at_step, _, _, counted = stored
        has_trained, skips = training or (False, None)
        return cls(
            headers={tuple(map(int, header)): True for header in headers},
            step=step and CounterReading(int(step[0]), tuple(Count(*count) for count in step[1]), False),
            losses_at_step=int(losses_at_step),
            has_trained=bool(has_trained),
            skips=Skips.load(skips, counted),
        )
