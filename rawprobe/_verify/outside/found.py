"""What got out of a sandbox, as a policy that `verify` then passes. No I/O."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..._intervals import Intervals
from ..._policy.allow_list import patterns_of
from ..._policy.port_sets import ALL_PORTS
from ..._policy.rules import ACCEPT_KINDS, EVERY_METHOD, Entry, Methods
from ..._report.model import Report
from ..._report.outline import Line, Outline, Section
from ..._targets.ports import format_ports
from ..._text import plural, printable
from ..inside.routes import RouteKind
from ..permitted import united
from ..tokens import TCP
from .outcome import Outcome

EVERYWHERE = {4: "0.0.0.0/0", 6: "::/0"}
_REACH = (
    "This is what got out of the sandbox into a private internet. Only some names can be tried:",
    "well-known ones, those that the launcher looked up, and those given with --try.",
)


class Found(NamedTuple):
    hosts: dict[str, Methods]
    """By name, wildcard, address or range."""
    refused: list[str]
    """Names that were tried and did not get out."""
    accept: list[str]
    remarks: list[str]
    """What got out, or may, and has no place in a policy."""


def found_by(outcome: Outcome, report: Report, tried: Iterable[Entry]) -> Found:
    session = outcome.finished
    assert session
    assert session.visits
    visits, hosts, remarks = session.visits, dict[str, Methods](), list[str]()
    for address in outcome.witnesses.addresses:
        wide, swept = session.wide_open[address], outcome.swept_to(address)
        whole = Methods(
            tcp=ALL_PORTS if "tcp" in wide else swept.tcp,
            udp=ALL_PORTS if "udp" in wide else swept.udp,
        )
        by_proxy = (
            Methods(tcp=session.arrivals.ports(address, TCP, RouteKind.PROXY)),
            visits.by_proxies(),
        )
        hosts[EVERYWHERE[address.family]] = united([whole, *by_proxy])
    for host in visits.hosts_reached():
        if "*" in (pattern := visits.pattern_of(host)).removeprefix("*."):
            remarks.append(f"{pattern} gets out too, so a pattern of the filter is not anchored.")
        else:
            hosts[pattern] = visits.methods_to(host)
    findings = [finding for rule in report.rules for finding in rule.findings]
    kinds = {f.route for f in findings} | {
        "lookups" for f in findings if f.protocol == "resolve" and f.verdict == "fail"
    }
    kinds |= {"loopback-listeners" for each in outcome.arrived() if each.topic.variation == "host"}
    remarks += [
        f.reason for f in findings if f.evidence == "untested" and f.route not in ACCEPT_KINDS
    ]
    names = (entry.target.name for entry in tried if not entry.is_wildcard)
    return Found(
        {host: methods for host, methods in hosts.items() if methods.size},
        [name for name in names if name and name not in hosts],
        [kind for kind in ACCEPT_KINDS if kind in kinds],
        list(dict.fromkeys(remarks)),
    )


def _ports(ports: Intervals) -> str:
    return "all" if ports == ALL_PORTS else ",".join(format_ports(ports))


def _specs(host: str, methods: Methods) -> Iterator[str]:
    """An entry with no ports is the way to say every port, and the only way to say ping."""
    is_range = "/" in host
    if methods.tcp == ALL_PORTS and (methods.udp == ALL_PORTS or not is_range):
        yield host
        return
    host = f"[{host}]" if ":" in host and not is_range else host
    if methods.tcp:
        yield f"{host}:{_ports(methods.tcp)}"
    if methods.udp:
        yield f"{host}:{_ports(methods.udp)}/udp"


def _by_wildcards(host: str, hosts: dict[str, Methods]) -> Methods:
    wider = (pattern for pattern in patterns_of(host) if pattern != host)
    return united(hosts[pattern] for pattern in wider if pattern in hosts)


def _array(key: str, items: list[str]) -> list[str]:
    rows = [f"  {json.dumps(item)}," for item in items]
    return [f"{key} = [", *rows, "]"] if rows else [f"{key} = []"]


def _entries(found: Found) -> list[str]:
    """Without what a wildcard covers."""
    hosts = {
        host: EVERY_METHOD if methods.tcp == ALL_PORTS and "/" not in host else methods
        for host, methods in found.hosts.items()
    }
    in_order = sorted(hosts, key=lambda host: host.split(".")[::-1])
    news = {host: hosts[host].without(_by_wildcards(host, hosts)) for host in in_order}
    whole = {
        host: hosts[host] if hosts[host] == EVERY_METHOD else new for host, new in news.items()
    }
    return [spec for host in whole if news[host].size for spec in _specs(host, whole[host])]


def _exceptions(found: Found) -> list[str]:
    return [name for name in found.refused if _by_wildcards(name, found.hosts).size]


def summary(found: Found) -> str:
    count = len(_entries(found)) + len(found.accept)
    return f"The sandbox has {plural(count, 'way')} out" if count else "Nothing got out"


def outline_of(found: Found) -> Outline:
    parts = {
        "What gets out": _entries(found),
        "Except": _exceptions(found),
        "Other ways, which a policy would have to accept": found.accept,
    }
    sections = [Section(head, [Line(subject=x) for x in items]) for head, items in parts.items()]
    notes = Section("Notes", [Line(remark) for remark in found.remarks])
    return Outline(summary(found), [" ".join(_REACH)], [*sections, notes])


def policy_lines(found: Found) -> Iterator[str]:
    yield from (f"# {printable(line)}" for line in (*_REACH, *found.remarks))
    yield ""
    yield from _array("only", _entries(found))
    if found.accept:
        yield f"accept = {json.dumps(found.accept)}"
    for name in _exceptions(found):
        yield from ("", "[[deny]]", f"targets = [{json.dumps(name)}]")
