import subprocess
import sys

LOADED_WHEN_NEEDED = (
    "aws_lambda_powertools.utilities.data_classes",
    "stallwatch.alerts.content",
    "stallwatch.parsers.logs",
    "stallwatch.parsers.tfevents",
    "tomllib",
)


def test_starting_the_check_function_loads_no_parser_and_no_wording():
    program = "import sys, stallwatch.handlers.check; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "stallwatch.watch.check" in loaded
    assert [name for name in LOADED_WHEN_NEEDED if name in loaded] == []
