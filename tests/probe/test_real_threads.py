"""Real threads, and whose remote calls the probe takes for the job's work. Every side thread calls here."""

import subprocess
from contextlib import ExitStack

import pytest

from tests.probe.real_jobs import Log, job_environment, job_python, linux_only, started, wait_until

pytestmark = linux_only

PROGRAM = """\
import asyncio, atexit, queue, sys, threading, time
def train():
    for _ in range(100):
        time.sleep(0.05)
    print("trained", flush=True)
def call():
    while True:
        time.sleep(0.02)
def start(target):
    threading.Thread(target=target, daemon=True).start()
def poll():
    while True:
        time.sleep(0.05)

def tracker_and_an_empty_queue():
    start(call), train(), queue.Queue().get()
def tracker_and_a_queue_that_never_drains():
    tasks = queue.Queue()
    tasks.put(1), start(call), train(), tasks.join()
def tracker_and_a_poll_from_the_start():
    start(call), print("trained", flush=True), poll()
def worker_that_begins_after_training():
    train(), start(call), queue.Queue().get()
def worker_that_the_script_polls():
    train(), start(call), poll()
def worker_that_slept_through_training():
    go = threading.Event()
    start(lambda: (go.wait(), call())), train(), go.set(), threading.Event().wait()
def worker_that_drains_a_queue():
    tasks = queue.Queue()
    def drain():
        while True:
            time.sleep(0.02)
            if not tasks.empty():
                tasks.get(), tasks.task_done()
    start(drain), train(), [tasks.put(n) for n in range(10**4)], tasks.join()
def worker_in_a_background_event_loop():
    async def fetch():
        while True:
            await asyncio.sleep(0.02)
    loop = asyncio.new_event_loop()
    start(loop.run_forever)
    fetched = asyncio.run_coroutine_threadsafe(fetch(), loop)
    train(), fetched.result()
def exit_handler():
    atexit.register(poll), train()
globals()[sys.argv[1]]()
"""
EVERY_OTHER_THREAD_CALLS = """
import sys
Callers.among = lambda _, clocks, traffic: set(clocks) - {sys.modules["threading"].main_thread().ident}
"""
CASES = [line[4:-3] for line in PROGRAM.splitlines() if line.startswith(("def tracker", "def worker"))]


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Each case's third report after its training. They run side by side, as they mostly sleep."""
    with ExitStack() as stack:
        logs = {}
        for case in (*CASES, "exit_handler"):
            folder = tmp_path_factory.mktemp("case")
            (folder / "train.py").write_text(PROGRAM)
            environment, source = job_environment(folder), folder / "probe/stallwatch_probe/remote_calls.py"
            source.write_text(source.read_text() + EVERY_OTHER_THREAD_CALLS)
            command = [job_python("own"), folder / "train.py", case]
            logs[case] = Log(stack.enter_context(started(command, environment, stderr=subprocess.STDOUT)).stdout)
        wait_until(lambda: all("trained" in log.own for log in logs.values()))
        third = {case: len(log.reports) + 2 for case, log in logs.items()}
        wait_until(lambda: all(len(log.reports) > third[case] for case, log in logs.items()))
    return {case: log.reports[third[case]] for case, log in logs.items()}


@pytest.mark.parametrize("case", CASES)
def test_a_daemon_that_the_script_may_be_waiting_for_is_told_from_a_tracker(reports, case):
    assert bool(reports[case].remote_calls) == case.startswith("worker")


def test_a_script_that_waits_in_an_exit_handler_has_ended(reports):
    [(place, _)] = reports["exit_handler"].places
    assert (place.ended, place.where.function) == (True, "poll")
