"""Turns Stallwatch's probe on in every Python process, then runs the `sitecustomize` that this one hides.

The job's PYTHONPATH also reaches any Python 2 in the image, so this file keeps to what that understands.
"""

import os
import sys


def _run_hidden_sitecustomize():  # type: () -> None
    folder = os.path.dirname(os.path.abspath(__file__))
    places = [(index, entry) for index, entry in enumerate(sys.path) if os.path.abspath(entry) == folder]
    this = sys.modules.pop(__name__)
    for index, _ in reversed(places):
        del sys.path[index]
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)
        for index, entry in places:
            sys.path.insert(index, entry)


try:  # noqa: SIM105
    import stallwatch_probe.auto  # noqa: F401
except Exception:
    pass
_run_hidden_sitecustomize()
