"""Stallwatch as an AWS CDK construct."""

from importlib.util import find_spec

from stallwatch.client.extras import install_command

if find_spec("aws_cdk") is None:
    raise ModuleNotFoundError(f"The Watchdog construct needs the cdk extra: {install_command('cdk')}", name="aws_cdk")

from stallwatch.config.settings import Settings, SettingsError
from stallwatch_cdk.central import CentralAlerts
from stallwatch_cdk.watchdog import Watchdog

__all__ = ["CentralAlerts", "Settings", "SettingsError", "Watchdog"]
