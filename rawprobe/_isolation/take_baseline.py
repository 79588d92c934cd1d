"""Takes a baseline, with the same direct probes and decoy test that a check uses."""

from typing import Any, NamedTuple

from .._errors import PolicyError
from .._policy.rules import Policy
from .._report.model import timestamp
from .baseline import baseline_document
from .collect import CHANNELS, Collector
from .context import Context
from .observation import ObservationKind
from .plan import plan_check


class TakenBaseline(NamedTuple):
    document: dict[str, Any]
    alive: list[str]
    dead: list[str]
    failures: list[str]


def take_baseline(policy: Policy) -> TakenBaseline:
    # Out here, discovery would find this machine's gateways and not the sandbox's.
    rules = [
        rule._replace(discover=())
        for rule in policy.rules
        if rule.entries or rule.resolve or rule.sockets
    ]
    if not any(rule.kind == "deny" for rule in rules):
        raise PolicyError("nothing to record: the policy denies no fixed target")
    context = Context.read()
    plan = plan_check(policy._replace(rules=tuple(rules)), context, proxies=[])
    collector = Collector(plan, [channel for channel in CHANNELS if channel.is_in_baseline])
    collector.run()
    seen = [each for s in plan.scopes if s.rule.kind == "deny" for each in collector.observe(s)]
    document = baseline_document(policy, context.namespace, timestamp(), seen)
    alive = dict.fromkeys(row["target"] for row in document["alive"])
    dead = dict.fromkeys(each.target for each in seen if each.target not in alive)
    failures = dict.fromkeys(each.reason for each in seen if each.kind is ObservationKind.FAILED)
    return TakenBaseline(document, list(alive), list(dead), list(failures))
