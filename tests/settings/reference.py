"""Writes stallwatch.toml, and the list of settings in the docs, from the Settings class."""

import inspect
import json
import re
import textwrap
from dataclasses import fields
from pathlib import Path

from stallwatch import Settings

ROOT = Path(__file__).parents[2]
TOML, PAGE = ROOT / "stallwatch.toml", ROOT / "docs" / "settings.md"
HEADING = "## Every setting\n"
TOML_START = """\
# Stallwatch's settings. Each is shown with its default: remove the "# " to change one, then deploy again.
# `cdk deploy -c name=value` overrides this file for that one deploy, and a job's tags override both.
# A duration is a number of seconds, or text such as "10m", "1.5h" or "1h30m".
"""
TOML_END = """
## Policies

# A policy gives some jobs their own recipients and settings. See docs/owners-and-policies.md.
# Policies come last in the file, since every line below [[policies]] belongs to that policy. For example:
#
#   [[policies]]
#   name = "vision"
#   match = { tags = { team = "vision" }, instance_types = ["ml.p5*"] }
#   email = ["vision@example.com"]
#   stop = true
"""


def groups():
    """Each comment in the class heads a group, and each setting is followed by its docstring."""
    body = inspect.getsource(Settings).partition("    def ")[0]
    for title, group in re.findall(r"^    # (.*)\n((?:.+\n)+)", body, re.M):
        described = re.findall(r'^    (\w+): .*\n    """((?s:.*?))"""', group, re.M)
        yield title, [(name, default(name), " ".join(about.split())) for name, about in described]


def default(name):
    (setting,) = (each for each in fields(Settings) if each.name == name)
    value = setting.default
    if setting.metadata["read"].__name__ == "duration":
        unit, size = next(each for each in (("d", 86400), ("h", 3600), ("m", 60)) if value % each[1] == 0)
        return f'"{value / size:g}{unit}"'
    if isinstance(value, float):
        return f"{value:g}"
    return "{}" if name == "resource_tags" else json.dumps("none" if value is None else value)


def toml():
    text = TOML_START
    for title, settings in groups():
        text += f"\n## {title}\n"
        for name, value, about in (each for each in settings if each[0] != "policies"):
            comment = textwrap.fill(about.replace("`", ""), 120, initial_indent="# ", subsequent_indent="# ")
            text += f"\n{comment}\n# {name} = {value}\n"
    return text + TOML_END


def page():
    text = PAGE.read_text("utf-8").partition(HEADING)[0] + HEADING
    for title, settings in groups():
        text += f"\n### {title}\n\n| Setting | Default | Meaning |\n|---|---|---|\n"
        text += "".join(f"| `{name}` | `{value}` | {about} |\n" for name, value, about in settings)
    return text


if __name__ == "__main__":
    TOML.write_text(toml(), "utf-8")
    PAGE.write_text(page(), "utf-8")
