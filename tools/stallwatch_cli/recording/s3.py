"""Records what the job's S3 prefixes hold: objects by LastModified, event files record by record."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from stallwatch.aws.clients import AWS_ERRORS, error_code
from stallwatch.config.sources import s3_locations, shared_sources
from stallwatch.model.evidence import Source
from stallwatch.signals.event_files import is_event_file
from stallwatch.signals.listing import MAX_OBJECTS, TOO_LARGE, split_uri
from stallwatch.signals.s3_output import counts_as_output
from stallwatch_cli.recording.event_files import EventFile, EventFileReader, RecordedStep
from stallwatch_cli.recording.request import mask_name
from stallwatch_cli.recording.tape import Recording

_OBJECTS_NOTE = (
    "S3 shows only the last upload of each object that still exists. Earlier uploads of an overwritten object, and"
    " deleted ones such as old checkpoints, are missing, so the job may look quieter than it was."
)
_EVENTS_NOTE = (
    "TensorBoard records appear at the wall time that the job gave them. When each was uploaded is not known, so an"
    " uploader that lagged or stopped does not show."
)


class _Upload(NamedTuple):
    at: float
    uri: str
    step: RecordedStep | None = None
    size: int = 0


class _TooManyObjects(Exception):
    pass


def record_s3(tape: Recording) -> None:
    reader, uploads = EventFileReader(tape), list[_Upload]()
    for source, prefix in s3_locations(tape.job, tape.policy).items():
        uploads += _PrefixRecorder(tape, source, prefix, reader).read()
        tape.note(_OBJECTS_NOTE)
    # One prefix can lie inside another, and the same file is then found twice.
    opened = {upload.uri for upload in uploads if upload.step}
    distinct = dict.fromkeys(upload for upload in uploads if upload.step or upload.uri not in opened)
    for upload in sorted(distinct, key=lambda upload: (upload.at, upload.step.number if upload.step else 0)):
        uri = mask_name(upload.uri, tape.job)
        if upload.step:
            values = {mask_name(tag, tape.job): value for tag, value in upload.step.values}
            tape.add(upload.at, "scalars", uri=uri, step=upload.step.number, values=values)
            tape.note(_EVENTS_NOTE)
        else:
            tape.add(upload.at, "object", uri=uri, size=upload.size)


class _PrefixRecorder:
    def __init__(self, tape: Recording, source: Source, prefix: str, reader: EventFileReader) -> None:
        self._tape, self._source, self._prefix, self._reader = tape, source, prefix, reader
        self._grain = tape.grain
        # The first and last upload of each kind in each short stretch of time.
        self._kept: dict[tuple[Any, ...], tuple[_Upload, _Upload]] = {}
        self._holes: list[tuple[float, float | None, str]] = []

    def read(self) -> list[_Upload]:
        files = []
        shared = self._source in shared_sources(self._tape.job, self._tape.policy)
        try:
            for item in self._objects():
                if shared or self._source is Source.DEBUGGER or not is_event_file(item.uri):
                    self._keep(_Upload(item.modified, item.uri, size=item.size))
                elif item.size:
                    files.append(item)
        except _TooManyObjects:
            self._holes.append((self._tape.start, None, TOO_LARGE))
        except AWS_ERRORS as error:
            self._holes.append((self._tape.start, None, error_code(error)))
        for file in sorted(files, key=lambda file: file.modified, reverse=True):
            for step in self._reader.steps(file):
                self._keep(_Upload(step.at, file.uri, step))
                if step.hole:
                    self._holes.append((step.hole.since, step.at, step.hole.reason))
        self._write_gaps()
        return [upload for pair in self._kept.values() for upload in pair]

    def _objects(self) -> Iterator[EventFile]:
        bucket, prefix = split_uri(self._prefix)
        pages = self._tape.aws.s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        listed = 0
        for page in pages:
            if (listed := listed + page["KeyCount"]) > MAX_OBJECTS:
                raise _TooManyObjects
            for item in page.get("Contents", []):
                modified = item["LastModified"].timestamp()
                if modified >= self._tape.start and counts_as_output(
                    self._source, self._prefix, item["Key"][len(prefix) :]
                ):
                    yield EventFile(f"s3://{bucket}/{item['Key']}", item["Size"], modified)

    def _keep(self, upload: _Upload) -> None:
        if upload.at <= self._tape.until:
            place = (upload.at // self._grain, upload.step and upload.step.kind)
            first, last = self._kept.get(place, (upload, upload))
            self._kept[place] = (upload if upload.at < first.at else first, upload if upload.at >= last.at else last)

    def _write_gaps(self) -> None:
        """Holes that overlap become one gap."""
        never = self._tape.end + 1
        merged: list[tuple[float, float, str]] = []
        for begin, until, reason in sorted(self._holes, key=lambda hole: hole[0]):
            end = never if until is None or until > self._tape.until else until
            if merged and begin <= merged[-1][1]:
                merged[-1] = (merged[-1][0], max(merged[-1][1], end), merged[-1][2])
            else:
                merged.append((begin, end, reason))
        for begin, end, reason in merged:
            self._tape.gap(self._source, begin, end, reason, prefix=mask_name(self._prefix, self._tape.job))
