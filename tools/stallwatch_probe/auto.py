"""Importing this turns the probe on, in this process and in those that it forks."""

from stallwatch_probe import start

start()
