"""How to add one of the package's extras to this installation."""

from __future__ import annotations

import re
import sys
from importlib import metadata


def install_command(extra: str) -> str:
    """It names the extra's own packages. Stallwatch is not on PyPI, so a package of its name there is a stranger's."""
    requirements = (each.partition(";") for each in metadata.requires("stallwatch") or ())
    wanted = [name.strip() for name, _, marker in requirements if re.search(rf"""extra == ["']{extra}["']""", marker)]
    # Every shell takes double quotes.
    words = (sys.executable, "-m", "pip", "install", *wanted)
    return " ".join(f'"{word}"' if re.search(r"[\s<>,]", word) else word for word in words)
