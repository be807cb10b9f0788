"""From 3.12, Python warns when a process that has threads forks. The probe's thread must not be the reason."""

from __future__ import annotations

import os
import sys

_WARNING = r"This process \(pid=\d+\) is multi-threaded"


def hide_own_thread() -> None:
    """Runs in the thread that forks, so it may import. The warning stays for a job that has threads of its own."""
    load = sys.modules["builtins"].__import__
    alone = len(os.listdir("/proc/self/task")) == 2
    if alone or "warnings" in sys.modules:
        warnings = load("warnings")
        ours = [getattr(each[1], "pattern", "") == _WARNING for each in warnings.filters]
        if alone and ours[:1] != [True]:
            warnings.filterwarnings("ignore", _WARNING, DeprecationWarning)
        elif not alone and any(ours):
            del warnings.filters[ours.index(True)]
