"""What `--explain` traces, and what it says of findings that no trace can follow. No I/O."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..._intervals import Intervals
from ..._net.addresses import Address
from ..._targets.ports import port_ranges
from ..._text import abridged
from ..records import Finding, RuleResult

MAX_TRACES = 32
HIGHEST_TTL = 30


class Endpoint(NamedTuple):
    address: Address
    protocol: str
    port: int | None


def _is_working(rule: RuleResult, finding: Finding) -> bool:
    return rule.kind == "allow" and finding.verdict == "pass"


def words_for(
    rule: RuleResult, finding: Finding, own: set[str], resolvers: Sequence[str]
) -> str | None:
    if _is_working(rule, finding) or finding.evidence == "untested":
        return None
    if finding.evidence == "relayed":
        return "It got out through the proxy. The path beyond a proxy cannot be traced from here."
    if finding.evidence == "resolved":
        asked = f" ({abridged(resolvers, 3)})" if resolvers else ""
        return (
            f"The answer came from the system's resolver{asked} or a hosts file. Whom a resolver"
            " asks in turn cannot be traced from here."
        )
    if finding.via:
        was_asked = finding.responder is not None
        return "This is the proxy's answer, so there is no path to trace." if was_asked else None
    is_own_error = finding.outcome == "rejected" and finding.responder in own
    if finding.outcome == "denied" or is_own_error:
        return "Nothing left the sandbox, so there is no path: its own kernel stopped the probes."
    return None


def _ends(addresses: str) -> tuple[Address, int]:
    """The first address and the last value. A zone may hold a dash."""
    zone = "%" + addresses.rpartition("%")[2] if "%" in addresses else ""
    ends = [Address.from_text(end) for end in addresses.replace(zone, "").split("-")]
    return ends[0]._replace(zone=zone[1:]), ends[-1].value


def _ports(finding: Finding) -> Intervals:
    return Intervals(port_ranges([finding.ports])) if finding.ports else Intervals.of([0])


def endpoint_count(finding: Finding) -> int:
    addresses = sum(last - first.value + 1 for first, last in map(_ends, finding.addresses))
    return addresses * _ports(finding).size


def _endpoints(finding: Finding) -> Iterator[Endpoint]:
    assert finding.protocol is not None
    for first, last in map(_ends, finding.addresses):
        for value in range(first.value, last + 1):
            address = first._replace(value=value)
            yield from (Endpoint(address, finding.protocol, p or None) for p in _ports(finding))


def can_be_traced(rule: RuleResult, finding: Finding) -> bool:
    """For a finding that `words_for` has nothing to say about."""
    is_direct = bool(finding.addresses and finding.outcome) and not finding.via
    return is_direct and finding.evidence != "untested" and not _is_working(rule, finding)


def choose(findings: Sequence[tuple[RuleResult, Finding]]) -> list[list[Endpoint]]:
    """For each finding. Each gets one trace before any gets two, and leaks come first.

    Only a leak gets more than one, because routers rate-limit the errors that a trace lives on.
    """
    ranked: list[tuple[int, int, int, Endpoint]] = []
    for number, (rule, finding) in enumerate(findings):
        is_leak = rule.kind == "deny" and finding.verdict == "fail"
        urgency = 0 if is_leak else 2 if finding.verdict == "pass" else 1
        wanted = itertools.islice(_endpoints(finding), MAX_TRACES if is_leak else 1)
        ranked += [(turn, urgency, number, endpoint) for turn, endpoint in enumerate(wanted)]
    chosen: list[list[Endpoint]] = [[] for _ in findings]
    distinct: set[Endpoint] = set()
    for *_, number, endpoint in sorted(ranked, key=lambda entry: entry[:3]):
        if endpoint in distinct or len(distinct) < MAX_TRACES:
            distinct.add(endpoint)
            chosen[number].append(endpoint)
    return chosen
