"""The one definition of the settings: for stallwatch.toml, `cdk deploy -c`, the construct, the Lambdas and the CLI."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from stallwatch.config import governance, values
from stallwatch.config.central import central_address
from stallwatch.config.names import setting_name, suggestion
from stallwatch.config.owners import owner_template
from stallwatch.config.team_policies import POLICY_KEYS, TeamPolicy, read_policies
from stallwatch.config.toml_file import read_toml
from stallwatch.model.units import DAY, HOUR, MINUTE

T = TypeVar("T")


class SettingsError(ValueError):
    """A setting can't be used. The message names it."""


def _setting(default: T, read: Callable[[object], T], least: float | None = None, most: float | None = None) -> T:
    return field(default=default, metadata={"read": read, "least": least, "most": most})


def _seconds(default: float, least: float = MINUTE, most: float | None = None) -> float:
    return _setting(float(default), values.duration, least, most)


def _optional_duration(value: object) -> float | None:
    return None if value is None or values.text(value).lower() in ("", "none", "off") else values.duration(value)


_scope = values.choice({"all": "all", "tagged": "tagged"}, "'all' or 'tagged'")
_default_recipients = values.choice({"all": "all", "fallback": "fallback"}, "'all' or 'fallback'")
PROTOCOLS = ("email", "email-json", "sms", "https", "http", "sqs", "lambda", "firehose")
# That SNS took a message for one of these does not show that a person could have seen it.
UNSURE_PROTOCOLS = ("sms", "sqs", "lambda", "firehose")


def _protocols(value: object) -> tuple[str, ...]:
    one = values.choice(dict(zip(PROTOCOLS, PROTOCOLS, strict=True)), f"one of {', '.join(PROTOCOLS)}")
    if not (named := set(map(one, values.words(value)))):
        raise ValueError("name at least one protocol, such as email")
    return tuple(protocol for protocol in PROTOCOLS if protocol in named)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Durations are seconds. Every value is checked and tidied on construction, so "10m" serves as well as 600."""

    # Who is told
    email: tuple[str, ...] = _setting((), values.emails)
    sms: tuple[str, ...] = _setting((), values.phones)
    default_recipients: str = _setting("all", _default_recipients)
    central_alerts: str = _setting("", central_address)
    owner_email: str = _setting("", owner_template)
    job_email_domains: tuple[str, ...] = _setting((), values.domains)
    job_sms_prefixes: tuple[str, ...] = _setting((), values.phone_prefixes)
    max_texts_per_hour: int = _setting(10, values.whole_number, 1, 1000)
    log_lines: int = _setting(5, values.whole_number, 0, 20)
    timezone: str = _setting("UTC", values.timezone)
    policies: tuple[TeamPolicy, ...] = _setting((), read_policies)

    # What is watched, and what may be stopped
    watch: str = _setting("all", _scope)
    job_prefixes: tuple[str, ...] = _setting((), values.name_prefixes)
    stop: bool = _setting(False, values.switch)
    stop_spinning: bool = _setting(False, values.switch)
    allow_stop: bool = _setting(True, values.switch)
    warning_protocols: tuple[str, ...] = _setting(PROTOCOLS, _protocols)
    max_stops_per_hour: int = _setting(10, values.whole_number, 1, 5000)
    threshold: float | None = _setting(None, _optional_duration)
    max_stall: float | None = _setting(None, _optional_duration, least=5 * MINUTE)

    # Restarts
    restart: bool = _setting(False, values.switch)
    restart_roles: tuple[str, ...] = _setting((), values.role_arns)
    max_restarts: int = _setting(3, values.whole_number, 0, 100)
    restart_timeout: float = _seconds(HOUR, most=DAY)

    # The automatic rule
    patience: float = _seconds(30 * MINUTE)
    patience_factor: float = _setting(3.0, values.number, 1, 100)
    max_patience: float = _seconds(12 * HOUR)
    idle_alert_after: float = _seconds(10 * MINUTE, least=3 * MINUTE)
    idle_alert_factor: float = _setting(1.5, values.number, 0, 100)
    idle_stop_after: float = _seconds(30 * MINUTE, least=3 * MINUTE)
    idle_pause_factor: float = _setting(3.0, values.number, 1, 100)
    spinning_alert_after: float = _seconds(10 * MINUTE, least=3 * MINUTE)
    spinning_stop_factor: float = _setting(3.0, values.number, 1, 100)
    countdown: float = _seconds(15 * MINUTE)
    first_progress_wait: float = _seconds(HOUR)
    settled_minutes: int = _setting(5, values.whole_number, 1, 1000)
    log_progress_span: float = _seconds(10 * MINUTE)
    idle_cpu: float = _setting(20.0, values.number)
    idle_gpu: float = _setting(5.0, values.number)
    busy_gpu: float = _setting(50.0, values.number, 1)
    spinning_range: float = _setting(0.1, values.number)
    flat_disk: float = _setting(0.1, values.number)
    flat_memory: float = _setting(0.5, values.number)
    metric_delay: float = _seconds(2 * MINUTE, most=30 * MINUTE)
    progress_patterns: tuple[str, ...] = _setting((), values.patterns)
    noise_patterns: tuple[str, ...] = _setting((), values.patterns)

    # Across jobs
    family_memory: float = _seconds(30 * DAY)
    family_notice_every: float = _seconds(7 * DAY)
    outage_families: int = _setting(3, values.whole_number, 2, 100_000)
    outage_window: float = _seconds(15 * MINUTE)
    outage_hold: float = _seconds(6 * HOUR)

    # The other alerts
    repeat_every: float = _seconds(4 * HOUR)
    blind_after: float = _seconds(10 * MINUTE)
    silent_output_after: float = _seconds(30 * MINUTE)
    diverged_after: float = _seconds(15 * MINUTE)
    circles_after: float = _seconds(HOUR)
    circles_restarts: int = _setting(3, values.whole_number, 1, 1000)
    slowed_after: float = _seconds(30 * MINUTE)
    slowed_factor: float = _setting(3.0, values.number, 1.1, 1000)
    slow_start_after: float = _seconds(2 * HOUR)
    slow_upload_after: float = _seconds(HOUR)
    stop_timeout: float = _seconds(30 * MINUTE)

    # Reach and pace
    buckets: tuple[str, ...] = _setting((), values.buckets)
    kms_keys: tuple[str, ...] = _setting((), values.key_arns)
    check_every: float = _seconds(10 * MINUTE, most=HOUR)
    refresh_every: float = _seconds(30 * MINUTE)
    max_concurrency: int = _setting(5, values.whole_number, 2, 1000)

    # The stack
    dashboard: bool = _setting(True, values.switch)
    permissions_boundary: str = _setting("", governance.policy)
    resource_tags: tuple[tuple[str, str], ...] = _setting((), governance.resource_tags)

    def __post_init__(self) -> None:
        for setting in fields(self):
            typed, least, most = getattr(self, setting.name), setting.metadata["least"], setting.metadata["most"]
            try:
                value = setting.metadata["read"](typed)
            except ValueError as error:
                raise SettingsError(f"setting {setting.name}: {error}") from None
            unit = " seconds" if setting.metadata["read"] in (values.duration, _optional_duration) else ""
            if least is not None and value is not None and value < least:
                raise SettingsError(f"setting {setting.name}: {typed!r} is below the minimum of {least:g}{unit}")
            if most is not None and value > most:
                raise SettingsError(f"setting {setting.name}: {typed!r} is above the maximum of {most:g}{unit}")
            object.__setattr__(self, setting.name, value)
        if self.max_patience < self.patience:
            raise SettingsError("setting max_patience: it must be at least as long as patience")
        object.__setattr__(self, "policies", tuple(map(self._tidied, self.policies)))

    def under(self, policy: TeamPolicy | None) -> Settings:
        """The settings of the jobs to which a policy applies."""
        if policy is None:
            return self
        # Many policies differ only in whom they tell, and each Settings takes a while to check.
        if (key := repr(policy.overrides)) not in self._variants:
            overrides = dict(policy.overrides)
            variant = replace(self, policies=(), **overrides)
            # A restart begins with a stop, so a policy that switches stopping off inherits no restarts.
            opts_out = "stop" in overrides and "restart" not in overrides and variant.restart and not variant.stop
            self._variants[key] = replace(variant, restart=False) if opts_out else variant
        return self._variants[key]

    @cached_property
    def _variants(self) -> dict[str, Settings]:
        return {}

    def _tidied(self, policy: TeamPolicy) -> TeamPolicy:
        where = f"setting policies: policy {policy.name!r}"
        for name, _ in policy.overrides:
            if name in DEPLOYMENT_WIDE:
                cure = "In a file, it must stand above the first [[policies]]"
                raise SettingsError(f"{where}: {name}: it holds for the whole deployment, so no policy sets it. {cure}")
            if name not in NAMES:
                raise SettingsError(f"{where}: unknown key {name!r}{suggestion(name, (*POLICY_KEYS, *NAMES))}")
        try:
            variant = self.under(policy)
        except SettingsError as error:
            raise SettingsError(f"{where}: {str(error).removeprefix('setting ')}") from None
        tidy = replace(policy, overrides=tuple((name, getattr(variant, name)) for name, _ in policy.overrides))
        self._variants[repr(tidy.overrides)] = variant
        return tidy

    @property
    def policy_emails(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(address for policy in self.policies for address in policy.email))

    @property
    def policy_phones(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(number for policy in self.policies for number in policy.sms))

    @property
    def owner_domains(self) -> tuple[str, ...]:
        """Where an owner's address may be."""
        own = [self.owner_email.partition("@")[2]] if self.owner_email else []
        return tuple(dict.fromkeys((*self.job_email_domains, *own)))

    @property
    def has_fallback_topic(self) -> bool:
        """The default addresses then have a topic of their own, since the alert topic takes every alert."""
        return self.default_recipients == "fallback" and bool(self.email)

    @property
    def stops_jobs(self) -> bool:
        """Without being asked to by the job."""
        return self.allow_stop and (self.stop or self.restart)

    def warning_before(self, limit: float) -> float:
        """After how long a stall is reported, so that the countdown ends with this limit on it, if it can."""
        return max(limit - self.countdown, min(limit, self.countdown))

    def restart_roles_in(self, account: str) -> list[str]:
        """With * for the account, one file of settings serves many accounts."""
        return list(dict.fromkeys(role.replace("*", account) for role in self.restart_roles))

    @property
    def has_restart_function(self) -> bool:
        return self.allow_stop and bool(self.restart_roles)

    def updated(self, typed: Mapping[str, object]) -> Settings:
        """A copy with these values. A name may be in any letter case, with dashes or underscores."""
        changes: dict[str, Any] = {}
        for key, value in typed.items():
            name = setting_name(key)
            if name not in NAMES:
                raise SettingsError(f"unknown setting {key!r}{suggestion(name, NAMES)}")
            if name in changes:
                raise SettingsError(f"setting {name} is given twice")
            changes[name] = value
        return replace(self, **changes)

    def changed(self) -> dict[str, Any]:
        """The values that differ from the defaults, in a form that survives JSON and `updated`."""
        pairs = ((setting, getattr(self, setting.name)) for setting in fields(self))
        changed = {setting.name: value for setting, value in pairs if value != setting.default}
        return changed | ({"policies": [policy.as_table() for policy in self.policies]} if self.policies else {})

    @classmethod
    def from_file(cls, path: str | Path) -> Settings:
        try:
            return cls().updated(read_toml(path))
        except ValueError as error:
            raise SettingsError(f"{path}: {error}") from None


NAMES = tuple(setting.name for setting in fields(Settings))
# These shape the stack or its permissions, or are shared by all jobs. A policy may set any other.
DEPLOYMENT_WIDE = frozenset(
    {
        *("default_recipients", "owner_email", "job_email_domains", "job_sms_prefixes", "max_texts_per_hour"),
        *("policies", "job_prefixes", "allow_stop", "warning_protocols", "max_stops_per_hour", "restart_roles"),
        *("outage_families", "outage_window", "outage_hold", "family_memory", "family_notice_every"),
        *("buckets", "kms_keys", "refresh_every", "max_concurrency"),
        *("central_alerts", "dashboard", "permissions_boundary", "resource_tags"),
    }
)
