"""Finds the new and changed objects under an S3 prefix of any size, in a bounded number of calls.

S3 lists by key, not by time, so only a sweep of the whole prefix shows that nothing is new. A prefix of more than a
page is first listed from its newest key on, which is where numbered output arrives. It is swept only if that
finds nothing and the job may have stalled, over as many checks as that takes.
"""

from __future__ import annotations

import hashlib
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

from stallwatch.model.codec import Stored
from stallwatch.model.units import HOUR, MINUTE
from stallwatch.signals.source import ReadContext

PAGE_KEYS = 1000
FIRST_TAIL_KEYS = 200
TAIL_PAGES = 10
SWEEP_PAGES = 20
MAX_OBJECTS = 250_000
TOO_LARGE = f"more than {MAX_OBJECTS:,} objects"
# Someone may have tidied up by then.
COUNT_AGAIN_AFTER = 6 * HOUR
REMEMBERED_OBJECTS = 48
# No event-file writer's header is longer. Only where a file can't be read is its size all there is to go by.
HEADER_BYTES = 100
# LastModified is rounded down to the second, and is set a moment before the object is listed.
_STAMP_SLACK = 5
# SageMaker itself writes these, a file a minute for each host, and goes on through a hang.
PLATFORM_FOLDER = re.compile(r"(^|/)(profiler|rule)-output/")


class S3Object(NamedTuple):
    key: str
    size: int
    modified: float
    digest: str
    # Where some bytes that have already been fetched begin, and the bytes.
    fetched: tuple[int, bytes] = (0, b"")


_IsNews = Callable[[S3Object], bool]


@dataclass(frozen=True)
class Census:
    """The wanted objects' number, and a sum over their keys and ETags that no change of LastModified affects."""

    count: int = 0
    checksum: int = 0
    # The same over their keys and sizes, which encrypting an object anew does not affect either.
    sizes: int = field(default=0, compare=False)
    # The same, with the objects too small to hold an event.
    all_sizes: int = field(default=0, compare=False)

    def __add__(self, other: Census) -> Census:
        checksum, sizes = (self.checksum + other.checksum) % 2**32, (self.sizes + other.sizes) % 2**32
        return Census(self.count + other.count, checksum, sizes, (self.all_sizes + other.all_sizes) % 2**32)


@dataclass(frozen=True, kw_only=True)
class Sweep:
    began_at: float
    after: str = ""
    listed: int = 0
    census: Census = Census()


@dataclass(frozen=True, kw_only=True)
class ListingCursor(Stored):
    # Objects modified after `floor` are remembered by a digest of key and ETag; all older ones count as seen.
    floor: float = 0
    known: Mapping[str, float] = field(default_factory=dict)
    newest_key: str = ""
    newest_at: float = 0
    large: bool = False
    too_large_at: float | None = None
    sweep: Sweep | None = None
    read_through: float | None = None
    # Of the last whole sweep, unless a change has been found since.
    census: Census | None = None
    # Of the last whole sweep.
    sizes: int | None = None
    all_sizes: int | None = None


@dataclass(frozen=True, kw_only=True)
class Changes:
    objects: list[S3Object]
    cursor: ListingCursor
    read_through: float | None = None
    ended_early: bool = False
    error: str | None = None
    # An object has appeared or changed whose time is too old to tell it from those already seen.
    late_arrival: bool = False
    # A sweep has ended, and some object is not the size that it was at the sweep before.
    resized: bool = False
    # A sweep has ended, and found the very keys and sizes of the sweep before.
    same_sizes: bool = False


class _Page(NamedTuple):
    new: list[S3Object]
    last_key: str
    listed: int
    census: Census
    more: bool


def digest(text: str) -> str:
    return hashlib.blake2s(text.encode(), digest_size=4).hexdigest()


def version_of(key: str, etag: str | None) -> str:
    return f"{key} {etag}"


def split_uri(uri: str) -> tuple[str, str]:
    bucket, _, prefix = uri.removeprefix("s3://").partition("/")
    return bucket, prefix


def arrived_at(item: S3Object, context: ReadContext, looked_at: float | None) -> float:
    """A multipart upload is stamped with its start. If the last look did not see it, it came later than that."""
    missed = looked_at is not None and looked_at >= context.job.phase_since and item.modified < looked_at - _STAMP_SLACK
    return context.now if missed else item.modified


def changes_of(item: S3Object, cursor: ListingCursor) -> Changes:
    """For an object that was found without a listing."""
    return Changes(objects=[item], cursor=_remember(cursor, [item], sweep=None), ended_early=True)


def list_changes(
    context: ReadContext, uri: str, cursor: ListingCursor, wanted: Callable[[str], bool], is_news: _IsNews
) -> Changes:
    """`wanted` is given each key's part below the prefix. A changed object ends the search only if it `is_news`."""
    found: list[S3Object] = []
    if cursor.large:
        behind = False
        for page in islice(_pages(context, uri, cursor, wanted, cursor.newest_key, FIRST_TAIL_KEYS), TAIL_PAGES):
            found += page.new
            if not (behind := page.more and bool(page.new) and page.new[-1].key == page.last_key):
                break
        if (enough := _enough(context, found, is_news)) or behind:
            return Changes(objects=found, cursor=_remember(cursor, found, sweep=None), ended_early=enough)
        if cursor.too_large_at is not None and context.now < cursor.too_large_at + COUNT_AGAIN_AFTER:
            return Changes(objects=found, cursor=_remember(cursor, found), error=TOO_LARGE)
    return _sweep(context, uri, cursor, wanted, is_news, found)


def _enough(context: ReadContext, found: list[S3Object], is_news: _IsNews) -> bool:
    return not context.thorough or any(item.modified > context.enough_after and is_news(item) for item in found)


def _sweep(
    context: ReadContext,
    uri: str,
    cursor: ListingCursor,
    wanted: Callable[[str], bool],
    is_news: _IsNews,
    found: list[S3Object],
) -> Changes:
    sweep, large = cursor.sweep or Sweep(began_at=context.now), cursor.large
    for page in islice(_pages(context, uri, cursor, wanted, sweep.after, PAGE_KEYS), SWEEP_PAGES):
        found += page.new
        large = page.more or bool(sweep.after)
        after = page.last_key or sweep.after
        sweep = replace(sweep, after=after, listed=sweep.listed + page.listed, census=sweep.census + page.census)
        if not page.more:
            return _swept(replace(cursor, large=large), sweep, found)
        if _enough(context, page.new, is_news):
            return Changes(objects=found, cursor=_remember(cursor, found, sweep=None, large=True), ended_early=True)
        if sweep.listed >= MAX_OBJECTS:
            given_up = _remember(cursor, found, sweep=None, large=True, too_large_at=context.now)
            return Changes(objects=found, cursor=given_up, error=TOO_LARGE)
    return Changes(objects=found, cursor=_remember(cursor, found, sweep=sweep if sweep.after else None, large=large))


def _swept(cursor: ListingCursor, sweep: Sweep, found: list[S3Object]) -> Changes:
    """The census settles what times can't: old bytes uploaded again, and new ones that bear an old time."""
    before, now = cursor.census, sweep.census
    done = _remember(cursor, found, sweep=None, census=now, read_through=sweep.began_at, too_large_at=None)
    done, resized = replace(done, sizes=now.sizes, all_sizes=now.all_sizes), now.sizes != cursor.sizes
    # In a sweep over several checks, a listing of the newest keys may have found something in the part already counted.
    if now == before and cursor.sweep is None:
        return Changes(objects=[], cursor=done, read_through=sweep.began_at)
    late = not found and before is not None and now != before and now.count >= before.count
    changes = Changes(objects=found, cursor=done, read_through=sweep.began_at, late_arrival=late, resized=resized)
    return replace(changes, same_sizes=now.all_sizes == cursor.all_sizes)


def _pages(
    context: ReadContext, uri: str, cursor: ListingCursor, wanted: Callable[[str], bool], after: str, first_keys: int
) -> Iterator[_Page]:
    bucket, prefix = split_uri(uri)
    position: dict[str, Any] = {"MaxKeys": first_keys, **({"StartAfter": after} if after else {})}
    while not context.out_of_time:
        page = context.aws.s3.list_objects_v2(Bucket=bucket, Prefix=prefix, **position)
        contents, new, checksums, sizes, all_sizes = page.get("Contents", []), [], [], 0, 0
        for item in contents:
            if not wanted(item["Key"][len(prefix) :]):
                continue
            version, modified = version_of(item["Key"], item.get("ETag")), item["LastModified"].timestamp()
            checksums.append(zlib.crc32(version.encode()))
            # Sums of CRCs can cancel out when many files change alike.
            sized = int(digest(f"{item['Key']} {item['Size']}"), 16)
            sizes, all_sizes = sizes + sized * (item["Size"] > HEADER_BYTES), all_sizes + sized
            if modified > cursor.floor and (name := digest(version)) not in cursor.known:
                new.append(S3Object(item["Key"], item["Size"], modified, name))
        last_key = contents[-1]["Key"] if contents else ""
        if folder := PLATFORM_FOLDER.search(last_key[len(prefix) :]):
            last_key = max(last_key, f"{last_key[: len(prefix) + folder.end()]}~")
        census = Census(len(checksums), sum(checksums), sizes, all_sizes)
        yield _Page(new, last_key, len(contents), census, page["IsTruncated"])
        if not page["IsTruncated"]:
            return
        onward = {"StartAfter": last_key} if folder else {"ContinuationToken": page["NextContinuationToken"]}
        position = {"MaxKeys": PAGE_KEYS, **onward}


def _remember(cursor: ListingCursor, found: list[S3Object], **changes: Any) -> ListingCursor:
    if not found:
        return replace(cursor, **changes)
    known = {**cursor.known, **{item.digest: item.modified for item in found}}
    newest_first = sorted(known.values(), reverse=True)
    floor = newest_first[REMEMBERED_OBJECTS] if len(known) > REMEMBERED_OBJECTS else cursor.floor
    # Of the files that one step writes, the last by key is the best place to go on from.
    places = [(cursor.newest_at, cursor.newest_key), *((item.modified, item.key) for item in found)]
    latest = max(places)[0]
    newest_at, newest_key = max((place for place in places if place[0] >= latest - MINUTE), key=lambda place: place[1])
    kept = {name: modified for name, modified in known.items() if modified > floor}
    moved = replace(cursor, floor=floor, known=kept, newest_key=newest_key, newest_at=newest_at, census=None)
    return replace(moved, **changes)
