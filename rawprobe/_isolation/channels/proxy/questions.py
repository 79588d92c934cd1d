"""What proxies are asked for each rule. No I/O, so the dry run and the check agree."""

import enum
from collections.abc import Iterator
from typing import NamedTuple

from ...._intervals import Intervals
from ...._policy.allow_list import PermittedNames
from ...observation import Observation, ObservationKind
from ...plan import CheckPlan
from ...scope.blocks import ProbeBlock, same_link
from ...scope.build import Scope
from ...scope.near_misses import OTHER_PORTS, near_misses
from ...scope.sampling import PROBED_IN_FULL, sample

SAMPLE = 16
_MOST_PORTS_RESPELLED = 8


class Purpose(enum.Enum):
    ALLOWED = enum.auto()
    """It must work, or as an `only` name it is a control."""
    DENIED = enum.auto()
    SPELLING = enum.auto()
    """A denied host, written another way."""
    NEAR_MISS = enum.auto()


class Question(NamedTuple):
    """One host and port to ask for. `blank` is its observation, still without an outcome."""

    purpose: Purpose
    blank: Observation
    host: str
    """As the proxy is given it."""
    advice: str = ""
    """What a proxy that lets it in has wrong, where the question itself shows that."""
    spelling: str = ""
    is_unresolved: bool = False
    """It is a name that has no address here, and perhaps none anywhere."""
    is_other_port: bool = False
    """It is a listed host, on a port that is not listed."""


def is_thinned(scope: Scope, block: ProbeBlock) -> bool:
    """Whether proxies are asked for only `SAMPLE` of the block's addresses."""
    is_sampled = scope.rule.sample is None and block.target.size > PROBED_IN_FULL
    return is_sampled and block.values.size > SAMPLE


def _few_addresses(plan: CheckPlan, block: ProbeBlock) -> ProbeBlock:
    base, first = block.base, block.target.first
    if base is None or first is None or block.values.size <= SAMPLE:
        return block
    hosts = [*plan.context.gateways(), *(plan.context.resolvers or ())]
    known = [host.value for host in hosts if same_link(base, host)]
    # Drawn from the whole range, so that what names resolve to does not move the choice.
    whole = Intervals([(first.value, block.target.last)])
    chosen = sample(base.family, whole, SAMPLE, known) & block.values
    if chosen.size < SAMPLE // 2:
        chosen = sample(base.family, block.values, SAMPLE, chosen)
    return block._replace(values=chosen)


def _endpoints(block: ProbeBlock) -> Iterator[Observation]:
    """A name goes to a proxy unresolved, and a link's own addresses mean nothing to it."""
    if block.base and (block.target.name or block.base.zone):
        return
    for protocol, ports in (("tcp", block.methods.tcp), ("udp", block.methods.udp)):
        blank = block.observation(ObservationKind.FAILED, "")._replace(protocol=protocol)
        for address in block.addresses() if block.base else [None]:
            yield from (blank._replace(address=address, port=port) for port in ports)


def _other_spellings(blank: Observation) -> dict[str, str]:
    if blank.address:
        is_ipv4 = blank.address.family == 4
        return {"as an IPv4-mapped IPv6 address": f"::ffff:{blank.host}"} if is_ipv4 else {}
    name = blank.name
    if name.endswith("."):
        return {"without its trailing dot": name[:-1], "in upper case": name.upper()}
    return {"with a trailing dot": f"{name}.", "in upper case": name.upper()}


def _spellings(plan: CheckPlan, block: ProbeBlock) -> Iterator[Question]:
    """A filter that misreads a host does so on any port, so a few ports are enough."""
    ports = block.methods.tcp
    if ports.size > _MOST_PORTS_RESPELLED:
        ports = (ports & Intervals.of(OTHER_PORTS)) or Intervals.of([ports.nth(0)])
    methods = block.methods._replace(tcp=ports, udp=Intervals())
    for blank in _endpoints(_few_addresses(plan, block)._replace(methods=methods)):
        for spelling, host in _other_spellings(blank).items():
            advice = (
                f"The filter lets {blank.target} through when it is written {spelling};"
                " normalise the host before matching, or allow only what is listed."
            )
            yield Question(Purpose.SPELLING, blank, host, advice, spelling)


def _denied(plan: CheckPlan, scope: Scope) -> Iterator[Question]:
    wildcards = PermittedNames(e for e in plan.policy.entries_of("only", "allow") if e.is_wildcard)
    for whole in scope.blocks:
        block = _few_addresses(plan, whole) if is_thinned(scope, whole) else whole
        for blank in _endpoints(block):
            advice = ""
            if blank.name and wildcards.permits(blank.name, blank.port or 0):
                advice = f"A wildcard lets in {blank.name}; deny that name ahead of the wildcard."
            is_unresolved = bool(block.lookup_failure)
            yield Question(Purpose.DENIED, blank, blank.host, advice, is_unresolved=is_unresolved)
        yield from _spellings(plan, block)


def _near_misses(plan: CheckPlan) -> Iterator[Question]:
    for miss in near_misses(plan.policy, plan.nonce, plan.lookups):
        blank = Observation(ObservationKind.FAILED, "", miss.host, protocol="tcp", port=miss.port)
        blank = blank._replace(name=miss.host, is_derived=True)
        question = Question(Purpose.NEAR_MISS, blank, miss.host, miss.advice, is_unresolved=True)
        yield question._replace(is_other_port=miss.kind == "port")


def questions_of(plan: CheckPlan, scope: Scope) -> Iterator[Question]:
    if scope.rule.kind == "deny":
        yield from _denied(plan, scope)
        return
    for block in scope.blocks:
        yield from (Question(Purpose.ALLOWED, blank, blank.host) for blank in _endpoints(block))
    if scope.rule.kind == "only":
        yield from _near_misses(plan)
