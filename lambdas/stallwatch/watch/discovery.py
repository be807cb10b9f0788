"""Finds, by listing, the jobs that were running at deploy time and those whose events were lost.

ListTrainingJobs pages through finished jobs too, at 2 requests a second for the whole account. Every job starts out
in progress, so it is enough to list each stretch of creation times once: the newest every few minutes, and the time
before the deploy in the background. All of it is listed again when `job_prefixes` changes, and at least once a day
for any job whose row has been lost or closed wrongly.
"""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from stallwatch.aws.clients import AWS_ERRORS
from stallwatch.config.policy import in_scope
from stallwatch.model.codec import Stored, decode, encode
from stallwatch.model.job import OLDEST_JOB, run_id
from stallwatch.model.units import DAY, HOUR, MINUTE
from stallwatch.store.resources import StackResources
from stallwatch.store.runs import admit_run
from stallwatch.store.table import Conflict, Table

log = logging.getLogger(__name__)

EVERY = 5 * MINUTE
# Reconciling waits an hour for each page that it takes, so it is prompt where it is cheap.
RECONCILE_PER_PAGE, RECONCILE_WITHIN = HOUR, DAY - HOUR
# Half the account's limit, leaving the rest to its other users.
SECONDS_PER_PAGE = 1.0
# Checked all at once, a large fleet would be throttled, and would fall due together ever after.
AT_ONCE = 20
SECONDS_PER_FIRST_CHECK = 0.5
# A new job may take a moment to be listed.
_OVERLAP = 2 * MINUTE
_KEY = "control#discovery"


@dataclass(frozen=True)
class Stretch:
    after: float
    before: float


@dataclass(frozen=True, kw_only=True)
class Discovery(Stored):
    # When the newest stretch was opened. This is also the tick's heartbeat in the table.
    listed_at: float | None = None
    # The stretches not yet listed, newest first.
    unlisted: tuple[Stretch, ...] = ()
    # The last first check that was put off.
    booked_until: float = 0
    # The job_prefixes that the listed stretches were listed for.
    scope: tuple[str, ...] = ()
    # When a listing of the whole time last began, and how many pages with more to follow there have been since.
    reconciled_at: float = 0
    full_pages: int = 0
    # What remains to be listed again. It waits for the stretches that have never been listed.
    relisting: Stretch | None = None

    def with_rest(self, rest: Stretch | None) -> Discovery:
        """With this much left of the stretch that is being listed."""
        if self.unlisted:
            return replace(self, unlisted=(*filter(None, [rest]), *self.unlisted[1:]))
        return replace(self, relisting=rest)


def discovery_state(table: Table) -> Discovery:
    return decode(Discovery, table.get(_KEY).state)


class Page(NamedTuple):
    # The runs in progress and in scope.
    running: list[str]
    # None: this was the last page.
    rest: Stretch | None


def list_jobs(resources: StackResources, stretch: Stretch) -> Iterator[Page]:
    """Newest first. With no status filter every page is full, and its last job marks how far the listing has come."""
    position: dict[str, Any] = {}
    rest = stretch
    while True:
        page = resources.aws.sagemaker.list_training_jobs(
            CreationTimeAfter=datetime.fromtimestamp(stretch.after, UTC),
            CreationTimeBefore=datetime.fromtimestamp(stretch.before, UTC),
            SortBy="CreationTime",
            SortOrder="Descending",
            MaxResults=100,
            **position,
        )
        running = []
        for job in page["TrainingJobSummaries"]:
            name, created_at = job["TrainingJobName"], job["CreationTime"].timestamp()
            if job["TrainingJobStatus"] == "InProgress" and in_scope(name, resources.settings):
                running.append(run_id(name, created_at))
            rest = replace(rest, before=min(rest.before, created_at + 1))
        yield Page(running, rest if page.get("NextToken") else None)
        if not page.get("NextToken"):
            return
        position = {"NextToken": page["NextToken"]}
        time.sleep(SECONDS_PER_PAGE)


def discover(resources: StackResources, deadline: float) -> None:
    row, now = resources.table.get(_KEY), time.time()
    stored = decode(Discovery, row.state)
    state = _with_newest_stretch(_with_scope(stored, resources.settings.job_prefixes, now), now)
    lister = _Lister(resources, deadline, _with_relisting(state, now))
    try:
        lister.work()
    finally:
        if lister.state != stored:
            # If two ticks overlap, either one's account of what remains will do.
            with contextlib.suppress(Conflict):
                resources.table.put(_KEY, encode(lister.state), row.revision)


def _with_scope(state: Discovery, scope: tuple[str, ...], now: float) -> Discovery:
    if state.listed_at is not None and state.scope == scope:
        return state
    return Discovery(scope=scope, reconciled_at=now, booked_until=state.booked_until, other_fields=state.other_fields)


def _with_relisting(state: Discovery, now: float) -> Discovery:
    wait = min(RECONCILE_PER_PAGE * (1 + state.full_pages), RECONCILE_WITHIN)
    if state.relisting or now - state.reconciled_at < wait:
        return state
    return replace(state, reconciled_at=now, full_pages=0, relisting=Stretch(now - OLDEST_JOB, now))


def _with_newest_stretch(state: Discovery, now: float) -> Discovery:
    # Ticks are a few seconds early or late.
    if state.listed_at is not None and now - state.listed_at < EVERY - MINUTE / 2:
        return state
    after, older = max(now - OLDEST_JOB, (state.listed_at or 0) - _OVERLAP), state.unlisted
    if older and older[0].before >= after:
        after, older = older[0].after, older[1:]
    return replace(state, listed_at=now, unlisted=(Stretch(after, now + 1), *older))


@dataclass
class _Lister:
    resources: StackResources
    deadline: float
    state: Discovery
    pages: int = 0
    admitted: int = 0

    def work(self) -> None:
        while (stretch := next(iter(self.state.unlisted), self.state.relisting)) and time.time() < self.deadline:
            self._list(stretch)

    def _list(self, stretch: Stretch) -> None:
        time.sleep(SECONDS_PER_PAGE if self.pages else 0)
        for page in list_jobs(self.resources, stretch):
            self.pages += 1
            for run in page.running:
                self._admit(run)
                if time.time() >= self.deadline:
                    return
            self.state = replace(self.state.with_rest(page.rest), full_pages=self.state.full_pages + bool(page.rest))
            if time.time() >= self.deadline:
                return

    def _admit(self, run: str) -> None:
        due, put_off = time.time(), self.admitted >= AT_ONCE
        if put_off:
            # Whatever is due before the next tick would be queued by it in one heap.
            due = max(due + MINUTE, self.state.booked_until + SECONDS_PER_FIRST_CHECK)
        try:
            admitted = admit_run(self.resources.table, run, due=int(due))
        except AWS_ERRORS:
            raise
        except Exception:
            log.exception("The row of %s can't be read", run)
            return
        if admitted:
            self.admitted += 1
            self.state = replace(self.state, booked_until=due) if put_off else self.state
