"""What opened and what closed between two reports of one sandbox. No I/O.

Probes are compared, not findings or rules: a rule may be renamed, and one more open port
regroups the findings.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

from ..._intervals import Intervals
from ..._net.addresses import Address
from ..._targets.ports import port_ranges
from ..model import WITNESS_RULE, Finding, Report, RuleResult
from ..reader import route_of

ChangeKind = Literal["opened", "broke", "untested", "closed", "restored"]
_IPV6_START = 1 << 33
_WHOLE = Intervals([(-1, -1)])
"""Stands for the addresses, or the ports, of a finding that has none to compare."""


class Change(NamedTuple):
    """`finding` is the part that changed of a failure: the new one, or else the earlier one."""

    kind: ChangeKind
    rule: RuleResult
    finding: Finding


class _Probes(NamedTuple):
    is_new: bool
    rule: RuleResult
    finding: Finding
    addresses: Intervals
    ports: Intervals

    @property
    def route(self) -> str:
        """An allow rule is met by any route."""
        return "" if self.rule.kind == "allow" else route_of(self.finding)


def is_name(target: str) -> bool:
    return ":" not in target and any(map(str.isalpha, target.partition("%")[0]))


def _number(text: str) -> int:
    address = Address.from_text(text)
    return address.value + _IPV6_START * (address.family == 6)


def _addresses(finding: Finding) -> Intervals:
    """A name counts as one host, since its addresses change from day to day."""
    if is_name(finding.target):
        return _WHOLE
    try:
        ranges = [[_number(end) for end in _ends(text)] for text in finding.addresses]
    except (OSError, ValueError):
        return _WHOLE
    return Intervals((min(ends), max(ends)) for ends in ranges) or _WHOLE


def _ends(text: str) -> list[str]:
    """Of an address or range. A zone's name may have a dash in it."""
    first, _, zone = text.partition("%")
    last = zone.rpartition("%")[0].rpartition("-")[2]
    return [first, last or first] if zone else text.split("-")


def _address_text(number: int) -> str:
    return str(Address(4, number) if number < _IPV6_START else Address(6, number - _IPV6_START))


def _part(probes: _Probes, addresses: Intervals, ports: Intervals) -> Finding:
    finding = probes.finding
    if addresses != probes.addresses:
        ranges = (map(_address_text, dict.fromkeys(ends)) for ends in addresses.ranges)
        finding = replace(finding, addresses=tuple(map("-".join, ranges)))
    if ports != probes.ports:
        listed = tuple(a if a == b else f"{a}-{b}" for a, b in ports.ranges)
        finding = replace(finding, ports=listed)
    return finding


def _by_ports(alike: list[_Probes]) -> Iterator[tuple[tuple[int, int], list[int]]]:
    """Cuts the ports into ranges that no finding divides, each with the findings that hold it."""
    edges = sorted({edge for each in alike for a, b in each.ports.ranges for edge in (a, b + 1)})
    holders = defaultdict[int, list[int]](list)
    for position, each in enumerate(alike):
        for first, last in each.ports.ranges:
            for cut in range(bisect_left(edges, first), bisect_left(edges, last + 1)):
                holders[cut].append(position)
    return (((edges[cut], edges[cut + 1] - 1), held) for cut, held in holders.items())


def _changes_at(
    probes: dict[int, _Probes], is_retested: bool
) -> Iterator[tuple[ChangeKind, int, Intervals]]:
    """For findings with the same target, protocol and ports: the addresses that changed."""
    ranges = defaultdict[tuple[bool, str, str], list[tuple[int, int]]](list)
    for each in probes.values():
        ranges[each.is_new, each.route, each.finding.verdict] += each.addresses.ranges
    found = defaultdict(Intervals, {key: Intervals(value) for key, value in ranges.items()})
    for position, each in probes.items():
        if each.finding.verdict != "fail":
            continue
        is_allow, route = each.rule.kind == "allow", each.route
        changed = each.addresses - found[not each.is_new, route, "fail"]
        if each.is_new:
            yield "broke" if is_allow else "opened", position, changed
            continue
        passed = changed if is_retested else changed & found[True, route, "pass"]
        passed -= found[True, route, "inconclusive"]
        yield "restored" if is_allow else "closed", position, passed
        if not is_allow:
            yield "untested", position, changed - passed


def _changes_among(alike: list[_Probes], is_retested: bool) -> Iterator[Change]:
    ports = defaultdict[tuple[ChangeKind, int, Intervals], list[tuple[int, int]]](list)
    for ends, held in _by_ports(alike):
        for key in _changes_at({position: alike[position] for position in held}, is_retested):
            if key[2]:
                ports[key].append(ends)
    for (kind, position, addresses), ranges in ports.items():
        probes = alike[position]
        yield Change(kind, probes.rule, _part(probes, addresses, Intervals(ranges)))


def _findings(reports: Iterable[Report]) -> Iterator[tuple[bool, RuleResult, Finding]]:
    for is_new, report in zip((False, True), reports, strict=True):
        yield from ((is_new, rule, finding) for rule in report.rules for finding in rule.findings)


def _subject(rule: RuleResult, finding: Finding) -> tuple[object, ...]:
    return rule.kind == "allow", finding.target, finding.protocol


def _retested_rules(before: Report, now: Report) -> set[tuple[str, str]]:
    """Those that do not list each probe that was blocked, but are known to have made the same."""
    if now.interrupted or before.policy_digest != now.policy_digest:
        return set()
    has_new_gap = bool({gap.kind for gap in now.gaps} - {gap.kind for gap in before.gaps})
    return {
        (rule.kind, rule.name)
        for rule in now.rules
        if all(finding.verdict != "inconclusive" for finding in rule.findings)
        if rule.kind == "only" or (rule.name == WITNESS_RULE and rule and not has_new_gap)
    }


def changes_between(before: Report, now: Report) -> Iterator[Change]:
    """A leak has closed only if the same probe was made again, and was blocked."""
    if before.rules == now.rules:
        return
    findings = list(_findings((before, now)))
    failing: dict[object, list[_Probes]] = {
        _subject(rule, finding): [] for _, rule, finding in findings if finding.verdict == "fail"
    }
    for is_new, rule, finding in findings:
        if (alike := failing.get(_subject(rule, finding))) is not None:
            ports = Intervals(port_ranges(finding.ports)) or _WHOLE
            alike.append(_Probes(is_new, rule, finding, _addresses(finding), ports))
    retested = _retested_rules(before, now)
    for alike in failing.values():
        rules = {(each.rule.kind, each.rule.name) for each in alike}
        yield from _changes_among(alike, rules <= retested)
