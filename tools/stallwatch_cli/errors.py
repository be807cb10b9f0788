"""Failures that the user can mend."""

from importlib.util import find_spec

from stallwatch.client.extras import install_command


class CommandError(Exception):
    """Shown as one line on standard error, with exit status 1."""


def require_sandbox(command: str) -> None:
    if not all(map(find_spec, ("moto", "time_machine", "aws_lambda_powertools"))):
        raise CommandError(f"{command} needs the sandbox extra: {install_command('sandbox')}")
