"""One deployment's table and queue, ready to use."""

from __future__ import annotations

from dataclasses import dataclass, field

from stallwatch.aws.clients import Aws
from stallwatch.config.deployment import Deployment
from stallwatch.config.settings import Settings
from stallwatch.store.queue import Queue
from stallwatch.store.table import Table


@dataclass(frozen=True)
class StackResources:
    aws: Aws
    deployment: Deployment
    # These are a function's, so it may note things down for the others. A command that only reads may not.
    may_write: bool = field(default=False, kw_only=True)

    @property
    def settings(self) -> Settings:
        return self.deployment.settings

    @property
    def table(self) -> Table:
        return Table(self.aws, self.deployment.table)

    @property
    def queue(self) -> Queue:
        return Queue(self.aws, self.deployment.queue_url)
