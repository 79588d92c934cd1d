"""Gathers judged observations into findings, so that a range does not become a line an address."""

from typing import NamedTuple

from ..._intervals import Intervals
from ..._net.addresses import Address
from ..._report.model import Finding, Verdict
from ..observation import THE_TARGET, Observation


class FindingVerdict(NamedTuple):
    """What one observation means for its rule. The remark follows the reason."""

    verdict: Verdict
    evidence: str
    remark: str = ""


class FindingGroup(NamedTuple):
    """A finding, with what it stands for as numbers and not as text."""

    finding: Finding
    seen: Observation
    """What its observations share. The address gives only the family and zone of `addresses`."""
    addresses: Intervals
    ports: Intervals

    @property
    def is_outward(self) -> bool:
        """Whether it is about addresses beyond loopback."""
        link, ranges = self.seen.address, self.addresses.ranges
        return bool(link and any(not link._replace(value=first).is_loopback for first, _ in ranges))

    def judged(self, verdict: FindingVerdict) -> "FindingGroup":
        return self._replace(finding=_finding(self.seen, verdict, self.addresses, self.ports))


class Findings:
    def __init__(self) -> None:
        self._runs: dict[tuple[Observation, FindingVerdict], dict[int | None, list[list[int]]]] = {}

    def __bool__(self) -> bool:
        return bool(self._runs)

    def add(self, seen: Observation, judged: FindingVerdict) -> None:
        link = seen.address and seen.address._replace(value=0)
        key = seen._replace(address=link, port=None, by_default=False, is_sole_method=False)
        runs = self._runs.setdefault((key, judged), {}).setdefault(seen.port, [])
        if seen.address and runs and runs[-1][1] + 1 == seen.address.value:
            runs[-1][1] += 1
        elif seen.address:
            runs.append([seen.address.value] * 2)

    def collect(self) -> list[FindingGroup]:
        findings = []
        for (seen, judged), by_port in self._runs.items():
            ports_by_addresses: dict[Intervals, list[int]] = {}
            for port, runs in by_port.items():
                ports = ports_by_addresses.setdefault(Intervals((a, b) for a, b in runs), [])
                ports += [port] if port else []
            for values, ports in ports_by_addresses.items():
                parts = values, Intervals.of(ports)
                findings.append(FindingGroup(_finding(seen, judged, *parts), seen, *parts))
        return findings


def _address_range(link: Address, first: int, last: int) -> str:
    return "-".join(str(link._replace(value=value)) for value in dict.fromkeys((first, last)))


def _finding(
    seen: Observation, judged: FindingVerdict, values: Intervals, ports: Intervals
) -> Finding:
    link, responder = seen.address, seen.responder
    if link and responder == THE_TARGET:
        responder = _address_range(link, *values.ranges[0]) if values.size == 1 else THE_TARGET
    return Finding(
        target=seen.target,
        addresses=tuple(_address_range(link, *ends) for ends in values.ranges) if link else (),
        protocol=seen.protocol,
        ports=tuple(first if first == last else f"{first}-{last}" for first, last in ports.ranges),
        via=seen.via,
        outcome=seen.outcome.value if seen.outcome else None,
        verdict=judged.verdict,
        evidence=judged.evidence,
        responder=responder,
        reason=f"{seen.reason} {judged.remark}".strip(),
        advice=seen.advice or None,
        command=seen.command or None,
    )
