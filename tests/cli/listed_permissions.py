"""What docs/permissions.md says that each command needs."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/permissions.md").read_text("utf-8")
ROWS = {
    name: needs
    for names, needs in re.findall(r"^\| ([`*][\w`*, ]+) \| (.*) \|$", PAGE, re.M)
    for name in re.findall(r"[`*](\w+)[`*]", names)
}


def listed(name):
    """The IAM actions in a command's or group's row, with those of the rows that it refers to."""
    needs = ROWS[name]
    others = re.findall(r"[`*](\w+)[`*]", needs)
    return set(re.findall(r"`(\w+:\w+)`", needs)).union(*map(listed, others))


def actions(calls):
    return {call.name.replace("ListObjectsV2", "ListBucket") for call in calls}
