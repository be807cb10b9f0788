"""Follows the log for a fatal error, and for whatever then shows that it was not one."""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from dataclasses import replace

from stallwatch.model.clues import ECHOES, ONE_STEP, Sign
from stallwatch.model.fatal import FatalError, FatalHistory, FatalKind
from stallwatch.model.stack import Runs
from stallwatch.model.units import MINUTE
from stallwatch.parsers.clues import fatal_shapes as words
from stallwatch.parsers.clues.fatal_lines import fatal_kind, is_uncaught, says
from stallwatch.parsers.clues.lines import LONGEST_LINE, GradedMessage, Line
from stallwatch.parsers.clues.signs import sign_in
from stallwatch.parsers.clues.stacks import StackLine
from stallwatch.parsers.logs import Grade

# Ranks and launchers go on talking of a failure for this long. One message's lines, or a handler's, come much closer.
TEARDOWN, _ONE_MESSAGE, _ONE_HANDLER = 2 * MINUTE, 2.0, 10.0
# A launcher prints its summary at once, and then takes longer than this to exit.
_ONE_WRITE = 0.5
# A stray line only puts a stop back. A job that has this many different things to say is running.
_RUNNING = 3
# So is one that keeps saying anything new for this long.
_KEEPS_GOING = 20 * MINUTE
_MOST_SHAPES, _MOST_STREAMS = 8, 16
_OF_TEARDOWN = (*ECHOES, Sign.STUCK, Sign.EXITED, Sign.KILLED)


class FatalReader:
    def __init__(self, known: FatalHistory, events: Iterable[GradedMessage]) -> None:
        """`events` are all the new ones, of which only some will be read."""
        trials = (says(words.TRIAL, event.message[:LONGEST_LINE]) for event in events if "rial" in event.message)
        self.history = replace(known, runs_trials=True, error=None) if any(trials) else known

    def has_just_spoken(self, at: float) -> bool:
        return at - self.history.spoke_at <= _ONE_MESSAGE

    def note_unread_lines(self) -> None:
        """One of them may have told of a relaunch."""
        self._set(error=None)

    def read(self, line: Line, of_stack: StackLine | None) -> None:
        if self.history.runs_trials:
            return
        traceback = of_stack.ends if of_stack else None
        if of_stack and not traceback:
            self._note_repeat(line)
        elif is_uncaught(line, traceback, prefixes_lines=self._prefixes_lines(line.at)):
            self._note_error(line, FatalKind.UNCAUGHT, is_certain=bool(traceback and traceback.from_top))
        elif kind := fatal_kind(line, traceback, introduced=self.has_just_spoken(line.at)):
            self._note_error(line, kind, of_side_process=not traceback and self._is_of_side_process(line, kind))
        elif line.is_progress and not traceback:
            self._note_progress(line)
        elif traceback:
            self._goes_on(line)
            if traceback.stack.runs == Runs.CHILD:
                self._set(side_failed_at=line.at)
        else:
            self._note_speech(line)
            if not self._goes_on(line) and (error := self.history.error):
                self._note_aftermath(line, error)
        # A log that lags may have a relaunch still to come.
        if (error := self.history.error) and line.event.arrived_at > (error.doubt_at or 0):
            self._set(error=replace(error, doubt_at=line.event.arrived_at))

    def _prefixes_lines(self, at: float) -> bool:
        return self.history.prefixes_lines or at - self.history.prefixed_at <= _ONE_MESSAGE

    def _is_of_side_process(self, line: Line, kind: FatalKind) -> bool:
        """One that has lost its device complains again as it exits, and no longer says who it is."""
        is_nameless = kind is FatalKind.DEVICE and line.printer.rank is None
        return is_nameless and line.at - self.history.side_failed_at <= _ONE_HANDLER

    def _note_error(
        self, line: Line, kind: FatalKind, *, is_certain: bool = False, of_side_process: bool = False
    ) -> None:
        """If it `is_certain` that nothing caught it, a retry that came just before was the last one."""
        known = self.history
        was_handled = not is_certain and line.at - known.went_on_at <= _ONE_HANDLER
        excused = was_handled or of_side_process or line.at - known.relaunched_at <= TEARDOWN
        came_again = line.shape in known.survived or (known.error and _is_of_a_later_launch(line, known.error))
        if came_again:
            # The lines around it are of the same failure.
            self._set(relaunched_at=line.at)
        if came_again or self._goes_on(line) or (excused and not known.error):
            self.history = self.history.got_past(line.shape)
            return
        error = known.error or FatalError(at=line.at, kind=kind.value)
        shapes = tuple(dict.fromkeys((*error.shapes, line.shape)))[:_MOST_SHAPES]
        streams = tuple(dict.fromkeys((*error.streams, line.stream)))[:_MOST_STREAMS]
        if kind is FatalKind.RANK_DIED and len(error.reports) < _MOST_STREAMS:
            error = replace(error, reports={_launcher(line): (line.at, _digest(line)), **error.reports})
        if kind is FatalKind.RANK_DIED and not says(words.MAY_RESTART, line.text):
            error = replace(error, launcher_gave_up=True)
        stated_at, repeated_at = max(error.stated_at, line.at), max(error.repeated_at, line.at)
        self._set(error=replace(error, shapes=shapes, streams=streams, stated_at=stated_at, repeated_at=repeated_at))

    def _note_repeat(self, line: Line) -> None:
        if (error := self.history.error) and line.at > error.repeated_at:
            self._set(error=replace(error, repeated_at=line.at))

    def _note_progress(self, line: Line) -> None:
        """Another rank's line of the step before may come just after the error."""
        known = self.history
        if known.error and line.at > known.error.at + ONE_STEP:
            self.history = known.got_past()
        self._set(
            relaunched_at=0, went_on_at=0, spoke_at=0, prefixes_lines=known.prefixes_lines or line.has_hooks_prefix
        )

    def _goes_on(self, line: Line) -> bool:
        """Notes a line that says so."""
        text, error = line.text, self.history.error
        if says(words.TRACKER, text):
            return False
        if says(words.RELAUNCH, text) or says(words.NOT_ENFORCED, text):
            self._set(relaunched_at=line.at)
        elif not says(words.NATIVE, text) and (says(words.GOES_ON, text) or (error and _tells_of_a_helper(line))):
            self._set(went_on_at=line.at, relaunched_at=line.at if error else self.history.relaunched_at)
        else:
            return False
        self.history = self.history.got_past()
        return True

    def _note_speech(self, line: Line) -> None:
        if line.body.strip() and not line.body.startswith("terminate called") and not says(words.NATIVE, line.text):
            self._set(spoke_at=line.at, prefixed_at=line.at if line.has_hooks_prefix else self.history.prefixed_at)

    def _note_aftermath(self, line: Line, error: FatalError) -> None:
        text = line.text
        is_late = line.at > error.at + TEARDOWN
        winds_down = says(words.WINDS_DOWN, text) or says(words.TRACKER, text) or line.event.graded.failure
        if says(words.STARTS, text) and not winds_down and (is_late or line.stream in error.streams):
            self.history = self.history.got_past()
        elif _is_an_echo(text):
            self._note_repeat(line)
        elif line.shape in error.sequels and line.event.graded.grade is Grade.NOISE:
            # It was only the first of a heartbeat.
            self._set(error=replace(error, sequels=tuple(each for each in error.sequels if each != line.shape)))
        elif not winds_down and _is_a_sequel(line, error):
            sequels = tuple(dict.fromkeys((*error.sequels, line.shape)))[:_MOST_SHAPES]
            self._set(error=replace(error, sequels=sequels, doubt_at=max(error.doubt_at or 0, line.at)))
        elif is_late and line.event.graded.grade is Grade.DOUBT and line.at > error.repeated_at + _ONE_MESSAGE:
            doubts = error.doubts if winds_down else tuple({*error.doubts, line.shape})
            keeps_going = error.doubts and not winds_down and line.at > error.at + _KEEPS_GOING
            if len(doubts) >= _RUNNING or (keeps_going and line.at > (error.doubt_at or 0) + _ONE_MESSAGE):
                self.history = self.history.got_past()
            else:
                self._set(error=replace(error, doubt_at=max(error.doubt_at or 0, line.at), doubts=doubts))

    def _set(self, **changes: object) -> None:
        self.history = replace(self.history, **changes)  # type: ignore[arg-type]


def _is_an_echo(text: str) -> bool:
    """A framework's compiled part complains, a launcher sums up, or a rank has lost the others."""
    if says(words.SUMMARY, text) or ((sign := sign_in(text)) and sign[0] in _OF_TEARDOWN):
        return True
    # What compiled code only informs of may be work.
    level = says(words.LEVEL, text)
    informs = level is not None and level[level.lastgroup or 0][0].upper() in "DIN"
    return says(words.NATIVE, text) is not None and not informs


def _is_a_sequel(line: Line, error: FatalError) -> bool:
    """A launcher's report is its last word, so news that follows on its host comes from the script that ran it."""
    reported = [at for launcher, (at, _) in error.reports.items() if launcher.startswith(f"{line.stream} ")]
    is_news = line.event.graded.grade is Grade.DOUBT and line.printer.rank is None and not line.body[:1].isspace()
    return is_news and error.repeated_at + _ONE_WRITE < line.at <= max(reported, default=0) + TEARDOWN


def _is_of_a_later_launch(line: Line, error: FatalError) -> bool:
    """A launcher reports once for each launch, and may start the next without a word."""
    at, digest = error.reports.get(_launcher(line), (line.at, 0))
    return line.at > at + MINUTE and digest != _digest(line)


def _launcher(line: Line) -> str:
    return f"{line.stream} {line.shape:x}"


def _digest(line: Line) -> int:
    return zlib.crc32(line.text.encode(errors="replace"))


def _tells_of_a_helper(line: Line) -> bool:
    """The script reports that something beside the training has failed, so the error was that helper's."""
    is_its_own = not line.has_hooks_prefix and not says(words.RAISED, line.body) and not line.body[:1].isspace()
    subjects = (*words.SIDE, *words.ONE_OF_MANY)
    return is_its_own and all(says(part, line.body[:120]) for part in (subjects, words.HELPER_FAILED))
