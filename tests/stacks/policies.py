"""Writes out what every role may do, in each configuration that changes that, for a person to review.

After a deliberate change, run `python -m tests.stacks.policies` and read the diff of policies.txt.
"""

import re
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

from aws_cdk import aws_sns as sns

from stallwatch_cdk import CentralAlerts, Settings, Watchdog
from tests.stacks.iam import listed
from tests.stacks.synth import new_stack, of_type, render

SNAPSHOT = Path(__file__).with_name("policies.txt")
HEADER = """\
What each role may do. Regenerate with `python -m tests.stacks.policies`, and review every changed line.
The first section is whole. Each of the others has only what is granted (+) and no longer granted (-) beside it.
"""
OWN_TOPIC = "arn:aws:sns:us-east-1:123456789012:own"
CENTRAL = "111122223333/eu-west-1"
TEAM = {"name": "vision", "match": {"job_names": "vit-*"}, "email": "vision@example.org", "sms": "+447700900123"}
MANY_TEAMS = [
    {"name": f"t{n}", "match": {"job_names": f"t{n}-*"}, "email": f"t{n}@example.org", "sms": f"+4477009001{n:02}"}
    for n in range(41)
]
JOB_RECIPIENTS = {"job_email_domains": "example.org", "job_sms_prefixes": "+44"}
FALLBACK = {"email": "team@example.com", "default_recipients": "fallback"}


def watchdog(own_topic=False, **settings):
    def build(stack):
        topic = sns.Topic.from_topic_arn(stack, "Own", OWN_TOPIC) if own_topic else None
        Watchdog(stack, "Watchdog", settings=Settings(**settings), topic=topic)

    return build


def central(**settings):
    chosen = Settings(central_alerts=CENTRAL, **settings)
    return lambda stack: CentralAlerts(stack, "Central", settings=chosen, organization="o-a1b2c3d4e5")


DEFAULT = "the default settings"
CONFIGURATIONS = {
    DEFAULT: watchdog(),
    "stop, restart and default recipients": watchdog(
        stop=True, restart=True, email="team@example.com", sms="+15555550100"
    ),
    "allow_stop off, even with restart_roles": watchdog(allow_stop=False, restart_roles="arn:aws:iam::*:role/train"),
    "restart_roles": watchdog(restart_roles="arn:aws:iam::*:role/train"),
    "restart_roles and kms_keys": watchdog(
        restart_roles="arn:aws:iam::*:role/train", kms_keys="arn:aws:kms:us-east-1:123456789012:key/volumes"
    ),
    "buckets and kms_keys": watchdog(buckets="train*", kms_keys="arn:aws:kms:us-east-1:123456789012:key/events"),
    "warning_protocols without sms": watchdog(warning_protocols="email"),
    "job_email_domains and job_sms_prefixes": watchdog(**JOB_RECIPIENTS),
    "owner_email": watchdog(owner_email="{owner}@example.org"),
    "default_recipients as a fallback, with allow_stop off": watchdog(allow_stop=False, **FALLBACK),
    "a policy with recipients": watchdog(policies=[TEAM]),
    "policies with too many recipients to list": watchdog(policies=MANY_TEAMS),
    "permissions_boundary": watchdog(permissions_boundary="limits"),
    "an existing topic": watchdog(own_topic=True),
    "an existing topic, and jobs' own recipients": watchdog(own_topic=True, **JOB_RECIPIENTS),
    "a member of a central stack": watchdog(central_alerts=CENTRAL, **JOB_RECIPIENTS),
    "the central stack": central(**JOB_RECIPIENTS, **FALLBACK),
}


class Grant(NamedTuple):
    role: str
    action: str
    resource: str
    conditions: tuple[str, ...] = ()

    def __str__(self):
        return " ".join([self.action, self.resource, *(f"if {condition}" for condition in self.conditions)])


@cache
def grants_in(configuration):
    """Anything else that could give a role rights is an error, and never left out."""
    stack = new_stack()
    CONFIGURATIONS[configuration](stack)
    template = render(stack)
    kinds = {each["Type"] for each in template["Resources"].values() if each["Type"].startswith("AWS::IAM::")}
    assert kinds == {"AWS::IAM::Role"}
    return frozenset(grant for role in of_type(template, "IAM::Role").items() for grant in _of_role(*role))


def _of_role(logical_id, properties):
    role = _without_hash(logical_id)
    assert set(properties) <= {"AssumeRolePolicyDocument", "Policies", "PermissionsBoundary"}
    if boundary := properties.get("PermissionsBoundary"):
        yield Grant(role, "(bounded by)", _spelt(boundary))
    for statement in properties["AssumeRolePolicyDocument"]["Statement"]:
        [(kind, who)] = statement["Principal"].items()
        yield Grant(role, "(assumed by)", f"{kind} {_spelt(who)}", _conditions(statement))
    for statement in (each for policy in properties["Policies"] for each in policy["PolicyDocument"]["Statement"]):
        assert (statement["Effect"], set(statement) - {"Condition"}) == ("Allow", {"Effect", "Action", "Resource"})
        for action in listed(statement["Action"]):
            for resource in listed(statement["Resource"]):
                yield Grant(role, action, _spelt(resource), _conditions(statement))


def _conditions(statement):
    return tuple(
        f"{key} {operator} {','.join(map(_spelt, listed(wanted)))}"
        for operator, tests in sorted(statement.get("Condition", {}).items())
        for key, wanted in sorted(tests.items())
    )


def _spelt(value):
    match value:
        case {"Ref": name} | {"Fn::GetAtt": [name, "Arn"]}:
            return f"<{_without_hash(name).removeprefix('AWS::')}>"
        case {"Fn::Join": [separator, parts]}:
            return separator.join(map(_spelt, parts))
    assert isinstance(value, str)
    return value


def _without_hash(logical_id):
    return re.sub(r"[0-9A-F]{8}$", "", logical_id)


def _section(configuration):
    granted = grants_in(configuration)
    roles = {grant.role for grant in granted}
    before = set() if configuration == DEFAULT else {grant for grant in grants_in(DEFAULT) if grant.role in roles}
    lines = defaultdict(list)
    for grant in sorted(granted ^ before):
        lines[grant.role].append(f"  {'+' if grant in granted else '-'} {grant}\n")
    body = "".join(f"{role}\n{''.join(each)}" for role, each in lines.items())
    return f"\n# With {configuration}\n" + (body or "No change.\n")


def snapshot():
    return HEADER + "".join(map(_section, CONFIGURATIONS))


if __name__ == "__main__":
    SNAPSHOT.write_text(snapshot())
