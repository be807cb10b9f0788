"""The sources in S3: TensorBoard, Debugger, checkpoints, `model_dir` and a tagged prefix."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from stallwatch.config.sources import s3_locations, shared_sources
from stallwatch.model.codec import Stored, decode, encode
from stallwatch.model.evidence import ReadFailure, Reading, S3Reading, Source
from stallwatch.model.job import Job
from stallwatch.signals.event_files import FileCursor, is_event_file, is_news, read_event_files
from stallwatch.signals.following import Followed, grown_file
from stallwatch.signals.listing import (
    PLATFORM_FOLDER,
    ListingCursor,
    S3Object,
    arrived_at,
    changes_of,
    list_changes,
    split_uri,
)
from stallwatch.signals.source import Cursor, ReadContext
from stallwatch.signals.written_files import WrittenFiles, grade_files, is_checkpoint

# Markers and settings, which say nothing of training.
_BOOKKEEPING = re.compile(
    r"debug-output/collections/|_collections\.json$|(claim\.smd|training_job_end\.ts|\.sagemaker-upload(ing|ed)|/)$"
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


def _newest_checkpoint(job: Job, uri: str, objects: list[S3Object]) -> float | None:
    """One from before a spot interruption is this run's too."""
    since, prefix = int(job.created_at if job.restarted else job.phase_since), split_uri(uri)[1]
    saved = (item for item in objects if item.modified >= since and is_checkpoint(item.key[len(prefix) :], item.size))
    return max((item.modified for item in saved), default=None)


@dataclass(frozen=True, kw_only=True)
class _Cursor(Stored):
    uri: str
    listing: ListingCursor = field(default_factory=ListingCursor)
    files: Mapping[str, FileCursor] = field(default_factory=dict)
    versions: Mapping[str, int] = field(default_factory=dict)
    followed: Followed | None = None

    def looked_at(self, item: S3Object | None) -> float | None:
        """When this object, or without one any object, was last looked for."""
        followed = self.followed
        return (
            followed.read_at if followed and (item is None or item.key == followed.key) else self.listing.read_through
        )


@dataclass(frozen=True)
class S3Output:
    source: Source

    def __call__(self, context: ReadContext, stored: Cursor, /) -> tuple[Reading, Cursor]:
        uri = s3_locations(context.job, context.policy)[self.source]
        cursor = decode(_Cursor, stored) if stored.get("uri") == uri else _Cursor(uri=uri)
        shared = self.source in shared_sources(context.job, context.policy)
        wanted = partial(counts_as_output, self.source, uri)
        if grown := grown_file(context, split_uri(uri)[0], cursor.followed, cursor.files):
            changes = changes_of(grown, cursor.listing)
        else:
            changes = list_changes(context, uri, cursor.listing, wanted, partial(is_news, cursor.files))
        objects = [
            item._replace(modified=arrived_at(item, context, cursor.looked_at(item))) for item in changes.objects
        ]
        # Debugger writes a whole new file for each step, and a shared prefix's steps may be another job's.
        opened = set() if shared or self.source is Source.DEBUGGER else {o for o in objects if is_event_file(o.key)}
        events = read_event_files(
            context, split_uri(uri), sorted(opened), cursor.files, cursor.looked_at(None), changes
        )
        plain = [item for item in objects if item not in opened and item.modified >= int(context.job.phase_since)]
        if shared or self.source is Source.DEBUGGER:
            files = WrittenFiles({}, [item.modified for item in plain], any_new=True)
        else:
            files = grade_files(plain, split_uri(uri)[1], cursor.versions, tagged=self.source is Source.PREFIX)
        written = [*files.progress, *([context.now] if changes.late_arrival else [])]
        moments = [moment for moment in (*written, *events.progress) if moment >= int(context.job.phase_since)]
        step = events.step
        if self.source is Source.DEBUGGER and (numbered := _DEBUGGER_STEP.search(changes.cursor.newest_key)):
            step = int(numbered[1])
        reading = S3Reading(read_through=changes.read_through, ended_early=changes.ended_early, error=changes.error)
        if self.source is Source.CHECKPOINTS:
            reading = replace(reading, checkpoint_at=_newest_checkpoint(context.job, uri, changes.objects))
        if changes.error:
            reading = replace(reading, failure=ReadFailure.TOO_LARGE)
        if shared:
            reading = replace(reading, shared_write_at=max(moments, default=None))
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
                doubt=files.doubt,
                counters=events.counters,
                health=events.health,
                skipped_until=events.unexplained_at,
                untimed_until=max(events.untimed, default=None),
            )
        followed = None
        if self.source is Source.TENSORBOARD and len(objects) == 1 and events.counters and not changes.cursor.large:
            listed_at = cursor.followed.listed_at if grown and cursor.followed else context.now
            followed = Followed(key=objects[0].key, listed_at=listed_at, read_at=context.now)
        moved = replace(cursor, listing=changes.cursor, files=events.files, versions=files.versions, followed=followed)
        return reading, encode(moved)
