"""How well the rule tells hung jobs from slow ones, on synthetic jobs. docs/detection.md gives the method."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from benchmarks.detection import limit
from benchmarks.detection.kinds import KINDS, deal, generate
from benchmarks.detection.measure import measure
from benchmarks.detection.probed import with_probe_lines
from benchmarks.detection.report import report, shortfalls, wrong_jobs
from benchmarks.detection.timelines import timeline
from benchmarks.detection.trace import Case
from stallwatch_sandbox.timeline import write_timeline

PUBLISHED_SEED = 59
JOBS = 550


def main(arguments: Sequence[str] = ()) -> int:
    """Prints the tables. Returns 1 if a target is missed, and otherwise 0."""
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    cases: Iterable[Case] = deal(options.seed, options.jobs, set(options.kinds))
    if options.only:
        cases = [generate(options.seed, kind, number) for kind, number in dict.fromkeys(options.only)]
    if options.save:
        try:
            options.save.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            parser.error(f"--save: {options.save}: {error.strerror}")
        cases = _saved(cases, options.save)
    results = measure(cases, _show_progress)
    missed = [*shortfalls(results), *limit.shortfalls(results)]
    print(f"## Detection, seed {options.seed}\n\n{report(results)}\n\n{limit.report(results)}\n")
    if options.wrong:
        print(f"{wrong_jobs(results)}\n\n{limit.wrong_jobs(results)}\n")
    print("\n".join(f"Target missed. {line}" for line in missed) or "Every target is met.")
    return int(bool(missed))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.detection", description=__doc__, epilog=f"The kinds are {', '.join(KINDS)}."
    )
    add = parser.add_argument
    add("--jobs", type=int, default=JOBS, help="how many jobs to generate (default: %(default)s)")
    add("--seed", type=int, default=PUBLISHED_SEED, help="which jobs (default: %(default)s)")
    which = parser.add_mutually_exclusive_group().add_argument
    which("--kinds", nargs="+", choices=KINDS, default=KINDS, metavar="KIND", help="generate only these kinds")
    which("--only", nargs="+", type=_case_of, metavar="JOB", help="play only these jobs, each with its group")
    add("--wrong", action="store_true", help="also list the jobs that Stallwatch got wrong")
    add("--save", type=Path, metavar="FOLDER", help="write each job there for `stallwatch replay`, also with the probe")
    return parser


def _case_of(job: str) -> tuple[str, int]:
    for kind in KINDS:
        number = job.removeprefix(f"{kind}-").split("-")[0]
        if job.startswith(f"{kind}-") and number.isdecimal():
            return kind, int(number)
    raise argparse.ArgumentTypeError(f"{job!r} is not a kind and a number, such as late-logs-2")


def _saved(cases: Iterable[Case], folder: Path) -> Iterator[Case]:
    for case in cases:
        for trace in case.traces:
            write_timeline(timeline(trace), folder / f"{trace.name}.jsonl")
            write_timeline(timeline(with_probe_lines(trace)), folder / f"{trace.name}.probed.jsonl")
        yield case


def _show_progress(jobs: int) -> None:
    if sys.stderr.isatty():
        print(f"{jobs} jobs", end="\r", file=sys.stderr)
