"""The sources in S3: TensorBoard, Debugger, checkpoints, `model_dir` and a tagged prefix."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from stallwatch.config.sources import s3_locations, shared_sources
from stallwatch.model.codec import Stored, decode, encode
from stallwatch.model.evidence import ReadFailure, Reading, S3Reading, Source
from stallwatch.signals.event_files import FileCursor, is_event_file, is_news, read_event_files
from stallwatch.signals.following import Followed, grown_file
from stallwatch.signals.listing import (
    PLATFORM_FOLDER,
    REMEMBERED_OBJECTS,
    Changes,
    ListingCursor,
    S3Object,
    arrived_at,
    changes_of,
    digest,
    list_changes,
    split_uri,
)
from stallwatch.signals.source import Cursor, ReadContext
from stallwatch.signals.whole_saves import MarksSeen, SavesCursor, follow_saves
from stallwatch.signals.written_files import WrittenFiles, grade_files, is_checkpoint, is_only_a_log

# Markers and settings, which say nothing of training.
_BOOKKEEPING = re.compile(
    r"debug-output/collections/|_collections\.json$|(^|/)stallwatch-mark-[^/]*$"
    r"|(claim\.smd|training_job_end\.ts|\.sagemaker-upload(ing|ed)|/)$"
)
_DEBUGGER_STEP = re.compile(r"/([0-9]{12})_[^/]*$")


def counts_as_output(source: Source, prefix: str, key: str) -> bool:
    """`key` is the part after the source's prefix. A tagged prefix may end anywhere, even at a file's whole name."""
    if _BOOKKEEPING.search(key or prefix) or PLATFORM_FOLDER.search(key):
        return False
    if prefix[-1:].isdigit() and re.match(r"[0-9]+/", key):
        return False  # run10/ is not under run1.
    if source is Source.DEBUGGER:
        return key.startswith(("index/", "events/")) or is_event_file(key)
    return source is not Source.TENSORBOARD or is_event_file(key)


@dataclass(frozen=True, kw_only=True)
class _Cursor(Stored):
    uri: str
    listing: ListingCursor = field(default_factory=ListingCursor)
    files: Mapping[str, FileCursor] = field(default_factory=dict)
    versions: Mapping[str, int] = field(default_factory=dict)
    # Of the latest objects other than event files, by a digest of the key.
    sizes: Mapping[str, int] = field(default_factory=dict)
    followed: Followed | None = None
    # None until the checkpoint prefix has shown a mark.
    saves: SavesCursor | None = None

    def had_this_size(self, item: S3Object) -> bool:
        return self.sizes.get(digest(item.key)) == item.size

    def is_news(self, item: S3Object) -> bool:
        return is_news(self.files, item) and not self.had_this_size(item)

    def sizes_with(self, objects: Iterable[S3Object]) -> dict[str, int]:
        newest = sorted(objects, key=lambda item: item.modified)[-REMEMBERED_OBJECTS:]
        added = {digest(item.key): item.size for item in newest}
        older = ((key, size) for key, size in self.sizes.items() if key not in added)
        return dict([*older, *added.items()][-REMEMBERED_OBJECTS:])

    def looked_at(self, item: S3Object | None) -> float | None:
        """When this object, or without one any object, was last looked for."""
        followed = self.followed
        return (
            followed.read_at if followed and (item is None or item.key == followed.key) else self.listing.read_through
        )


def _with_checkpoint(
    context: ReadContext, reading: S3Reading, cursor: _Cursor, changes: Changes, marks: MarksSeen
) -> tuple[S3Reading, _Cursor]:
    """Adds the run's newest checkpoint. One from before a spot interruption is this run's too."""
    job, prefix = context.job, split_uri(cursor.uri)[1]
    since = int(job.created_at if job.restarted else job.phase_since)
    if saves := follow_saves(context, marks, cursor.saves, cursor.listing, changes, since):
        at, name = (saves.newest.at, saves.newest.name) if saves.newest else (None, None)
        reading = replace(reading, saves_are_marked=True, checkpoint_at=at, checkpoint_name=name)
        return reading, replace(cursor, saves=saves)
    saved = (item.modified for item in changes.objects if is_checkpoint(item.key[len(prefix) :], item.size))
    times = sorted({at for at in saved if at >= since})
    return replace(reading, checkpoint_at=max(times, default=None), saved=times[:-1]), cursor


@dataclass(frozen=True)
class S3Output:
    source: Source

    def __call__(self, context: ReadContext, stored: Cursor, /) -> tuple[Reading, Cursor]:
        uri = s3_locations(context.job, context.policy)[self.source]
        cursor = decode(_Cursor, stored) if stored.get("uri") == uri else _Cursor(uri=uri)
        shared = self.source in shared_sources(context.job, context.policy)
        marks = MarksSeen(uri)

        def wanted(key: str) -> bool:
            marks.note(key)
            return counts_as_output(self.source, uri, key)

        if grown := grown_file(context, split_uri(uri)[0], cursor.followed, cursor.files):
            changes = changes_of(grown, cursor.listing)
        else:
            changes = list_changes(context, uri, cursor.listing, wanted, cursor.is_news)
        objects = [
            item._replace(modified=arrived_at(item, context, cursor.looked_at(item))) for item in changes.objects
        ]
        # Debugger writes a whole new file for each step, and a shared prefix's steps may be another job's.
        opened = set() if shared or self.source is Source.DEBUGGER else {o for o in objects if is_event_file(o.key)}
        events = read_event_files(
            context, split_uri(uri), sorted(opened), cursor.files, cursor.looked_at(None), changes
        )
        plain = [item for item in objects if item not in opened and item.modified >= int(context.job.phase_since)]
        again = set() if shared else {item for item in plain if changes.same_sizes or cursor.had_this_size(item)}
        resent = self._graded(sorted(again), uri, cursor.versions, shared)
        files = self._graded([item for item in plain if item not in again], uri, resent.versions, shared)
        if changes.late_arrival:
            (resent if changes.same_sizes and not shared else files).progress.append(context.now)
        moments = [moment for moment in (*files.progress, *events.progress) if moment >= int(context.job.phase_since)]
        step = events.step
        if self.source is Source.DEBUGGER and (numbered := _DEBUGGER_STEP.search(changes.cursor.newest_key)):
            step = int(numbered[1])
        reading = S3Reading(read_through=changes.read_through, ended_early=changes.ended_early, error=changes.error)
        if self.source is Source.CHECKPOINTS:
            reading, cursor = _with_checkpoint(context, reading, cursor, changes, marks)
        if changes.error:
            reading = replace(reading, failure=ReadFailure.TOO_LARGE)
        if shared:
            written_at = max(moments, default=None)
            only_logs = all(is_only_a_log(item.key[len(split_uri(uri)[1]) :].lower()) for item in plain)
            output_at = None if only_logs and not (changes.late_arrival or changes.ended_early) else written_at
            reading = replace(reading, shared_write_at=written_at, shared_output_at=output_at)
            if changes.ended_early and context.thorough:
                # A recent write is all that a shared prefix can tell, and other jobs may never let a sweep end.
                reading = replace(reading, read_through=context.now)
        else:
            reading = replace(
                reading,
                progress=moments,
                step=None if step is None else f"step {step}",
                starts_clock=bool(moments) and (events.stepped or self.source is Source.DEBUGGER),
                only_rewrites=not (files.any_new or events.progress),
                doubt=[*files.doubt, *resent.doubt],
                tracker_writes=[*files.by_trackers, *resent.by_trackers],
                same_size=[min(at, time.time()) for at in resent.progress],
                counters=events.counters,
                health=events.health,
                models=events.models,
                skipped_until=events.unexplained_at,
                untimed_until=max(events.untimed, default=None),
            )
        followed = None
        if self.source is Source.TENSORBOARD and len(objects) == 1 and events.counters and not changes.cursor.large:
            listed_at = cursor.followed.listed_at if grown and cursor.followed else context.now
            followed = Followed(key=objects[0].key, listed_at=listed_at, read_at=context.now)
        moved = replace(cursor, listing=changes.cursor, files=events.files, versions=files.versions, followed=followed)
        sizes = {} if shared else cursor.sizes_with(item for item in objects if item not in opened)
        return reading, encode(replace(moved, sizes=sizes))

    def _graded(self, objects: list[S3Object], uri: str, versions: Mapping[str, int], shared: bool) -> WrittenFiles:
        if shared or self.source is Source.DEBUGGER:
            return WrittenFiles({}, [item.modified for item in objects], any_new=True)
        return grade_files(objects, split_uri(uri)[1], versions, tagged=self.source is Source.PREFIX)
