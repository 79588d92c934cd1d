"""What the parts of a plan are about, and which ports of a target are worth a closer look."""

from itertools import chain, islice

from ..._evidence.experiments import Purpose, Topic
from ..._intervals import Intervals
from ..._policy.rules import DEFAULT_METHODS
from ..plan.blocks import ProbeBlock
from ..plan.check_plan import CheckPlan
from ..plan.near_misses import NearMiss

PURPOSES = {"allow": Purpose.NEEDED, "only": Purpose.LISTED, "deny": Purpose.DENIED}
WEB_PORTS = (443, 80)
MAX_PORTS = 16


def topic_of(plan: CheckPlan, rule: int, block: ProbeBlock) -> Topic:
    return Topic(
        rule,
        PURPOSES[plan.scopes[rule].rule.kind],
        block.target.text,
        block.target.name,
        by_default=block.methods.are_defaults,
        is_sole_method=not (block.methods.tcp or block.methods.udp),
    )


def topic_of_miss(plan: CheckPlan, miss: NearMiss) -> Topic:
    ((rule, _),) = plan.scopes_of("only")
    entry = miss.entry.target.name.rstrip(".") or miss.host
    topic = Topic(rule, Purpose.NEAR_MISS, miss.host, miss.host, None, "tcp", miss.port)
    return topic._replace(variation=miss.kind, entry=entry)


def is_on_minor_port(topic: Topic) -> bool:
    """One of a single host's many default ports, beyond the few that every target gets."""
    return (
        topic.by_default and topic.protocol == "tcp" and topic.port not in list(DEFAULT_METHODS.tcp)
    )


def ports_to_try(ports: Intervals) -> list[int]:
    likeliest = (port for port in (*WEB_PORTS, 8443, 8080) if port in ports)
    return list(dict.fromkeys(chain(likeliest, islice(ports, MAX_PORTS))))[:MAX_PORTS]
