"""A row for each host: its loss and round trips, and for TCP and UDP its ports."""

from typing import Any, Protocol

from .._intervals import Intervals
from .._results.outcome import Outcome
from .._results.results import Host, Results
from .._targets.ports import format_ports
from .._text import printable
from .rows import csv_line, data_line

_SUMS = ("sent", "received", "loss", "min_rtt", "avg_rtt", "max_rtt", "jitter", "stddev")
CSV_HEADER = csv_line(
    ["target", "address", "is_alive", *_SUMS, "ports", "answered_ports", "reason"]
)


class HostStatistics(Protocol):
    """A `Host`, or what a monitor keeps of one."""

    @property
    def target(self) -> str: ...
    @property
    def address(self) -> str: ...
    @property
    def sent(self) -> int: ...
    @property
    def received(self) -> int: ...
    @property
    def loss(self) -> float: ...
    @property
    def min_rtt(self) -> float | None: ...
    @property
    def avg_rtt(self) -> float | None: ...
    @property
    def max_rtt(self) -> float | None: ...
    @property
    def jitter(self) -> float | None: ...
    @property
    def stddev(self) -> float | None: ...


def round_trips(host: HostStatistics) -> str:
    times = {"min": host.min_rtt, "avg": host.avg_rtt, "max": host.max_rtt, "jitter": host.jitter}
    return "round trip: " + ", ".join(f"{n} {(t or 0) * 1000:.3f} ms" for n, t in times.items())


def _ports(probes: Results) -> Intervals:
    return Intervals.of(set(memoryview(probes.columns("port")["port"]._data).cast("i")))


def _details(host: HostStatistics) -> dict[str, Any]:
    details: dict[str, Any] = {"ports": None, "answered_ports": None, "reason": None}
    if isinstance(host, Host):
        last = host.probes[-1]
        details["reason"] = None if host.received else last.reason
        if last.port:
            details["ports"] = " ".join(format_ports(_ports(host.probes)))
            details["answered_ports"] = list(_ports(host.probes.where(Outcome.ANSWERED)))
    return details


def as_text(host: HostStatistics) -> str:
    target, address, details = host.target, host.address, _details(host)
    name = target if address in ("", target.strip("[]")) else f"{target} ({address})"
    ports, answered = details["ports"], details["answered_ports"]
    if ports:
        name += f" port{'' if ports.isdecimal() else 's'} {ports}"
    parts = [f"{name}: {host.sent:,} sent, {host.received:,} answered, {host.loss:.1%} loss"]
    if answered and not ports.isdecimal():
        parts.append(f"answered on {' '.join(format_ports(Intervals.of(answered)))}")
    if host.received:
        parts.append(round_trips(host))
    elif details["reason"]:
        parts.append(details["reason"])
    return "; ".join(parts)


def as_line(host: HostStatistics, output_format: str) -> str:
    if output_format == "text":
        return printable(as_text(host)) + "\n"
    row = {"target": host.target, "address": host.address, "is_alive": host.received > 0}
    sums = {name: getattr(host, name) for name in _SUMS}
    return data_line(row | sums | _details(host), output_format)
