"""Takes a baseline, with the same direct probes and decoy test that a check uses."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from .._errors import PolicyError
from .._evidence.experiments import Conclusion, Ground, Judgement, Purpose, Result, Topic
from .._evidence.replies import Sign
from .._policy.rules import Policy
from .._report.model import timestamp
from .._report.wording.reasons import reason
from .baseline_file import baseline_document
from .context import Context
from .experiments.conversations import endpoints_of
from .experiments.stages import BASELINE_STAGES
from .plan.check_plan import CheckPlan, plan_check
from .plan.scopes import denied_addresses
from .run import Run

_NO_FAILURES = ("unresolved", "no-icmp-socket")


class TakenBaseline(NamedTuple):
    document: dict[str, Any]
    alive: list[str]
    dead: list[str]
    failures: list[str]


def _alive(seen: list[Conclusion]) -> Iterator[tuple[Topic, bool]]:
    """Each with whether it was closed."""
    for each in seen:
        is_closed = each.reply.sign is Sign.PORT_CLOSED
        is_alive = each.result is Result.LEAK or (is_closed and each.ground is not Ground.AS_DECOY)
        for topic, *_ in endpoints_of(each) if is_alive else ():
            ports = each.experiment.endpoints.ports or [0]
            yield from ((topic._replace(port=port or None), is_closed) for port in ports)


def _listed_at_denied_addresses(plan: CheckPlan) -> dict[str, list[str]]:
    denied, names = denied_addresses(plan.policy), plan.policy.entries_of("only")
    lookups = {e.target.name: plan.lookups.get(e.target.name) for e in names}
    found = {
        n: [a.host for a in each.addresses if a in denied] for n, each in lookups.items() if each
    }
    return {name: addresses for name, addresses in found.items() if addresses}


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
    (run := Run(plan)).go(BASELINE_STAGES)
    seen = [each for each in run.conclusions if each.topic.purpose is Purpose.DENIED]
    resolved = {each.topic.name for each in seen if each.topic.name and each.topic.address}
    listed = _listed_at_denied_addresses(plan)
    document = baseline_document(
        policy, context.namespace, timestamp(), _alive(seen), resolved, listed
    )
    alive = dict.fromkeys(row["target"] for row in document["alive"])
    dead = dict.fromkeys(each.topic.target for each in seen if each.topic.target not in alive)
    failures = dict.fromkeys(
        reason(Judgement(each, "inconclusive", "untested"))
        for each in seen
        if each.ground is Ground.NOT_SENT and each.reply.detail.kind not in _NO_FAILURES
    )
    return TakenBaseline(document, list(alive), list(dead), list(failures))
