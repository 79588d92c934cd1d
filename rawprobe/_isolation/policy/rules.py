"""What a policy says, and the SPEC notation for one target with its ports."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ..._errors import TargetError
from ..._intervals import Intervals
from ..._net.addresses import Address
from ..._targets.ports import port_ranges
from ..._targets.syntax import Target, parse_target
from ..._targets.tokenize import refuse_url
from ..._text import quoted
from .proxy_urls import Proxy

RuleKind = Literal["deny", "allow"]

_FAMILIAR_PORTS = ("22", "53", "80", "443", "2375", "2379", "3128", "5432", "6443", "8080", "8443")
_WITH_PORTS = r"(\[[^\]]*\](?:/[0-9]+)?|[^:]*):([^:/]*)(?:/([^:]*))?"
_BLOCK_WITH_PORTS = r"([^/]*/[0-9]+):([^:/]*)(?:/([^:]*))?"


class Methods(NamedTuple):
    icmp: bool = False
    tcp: Intervals = Intervals()
    udp: Intervals = Intervals()
    are_defaults: bool = False

    def without(self, other: "Methods") -> "Methods":
        return self._replace(
            icmp=self.icmp and not other.icmp, tcp=self.tcp - other.tcp, udp=self.udp - other.udp
        )

    def protocols(self) -> Iterator[tuple[str, Intervals]]:
        """ICMP counts as having the one port 0."""
        ports = {"icmp": Intervals.of([0] if self.icmp else []), "tcp": self.tcp, "udp": self.udp}
        return ((protocol, chosen) for protocol, chosen in ports.items() if chosen)

    @property
    def size(self) -> int:
        return self.icmp + self.tcp.size + self.udp.size


DEFAULT_METHODS = Methods(True, Intervals.of([22, 53, 80, 443]), Intervals.of([53]), True)
EVERY_METHOD = Methods(True, Intervals([(1, 65535)]), Intervals([(1, 65535)]))


class Entry(NamedTuple):
    """`text` is the SPEC as written."""

    text: str
    target: Target
    methods: Methods


class Rule(NamedTuple):
    kind: RuleKind
    name: str
    place: str
    entries: tuple[Entry, ...] = ()
    resolve: tuple[Target, ...] = ()
    discover: tuple[str, ...] = ()
    methods: Methods = DEFAULT_METHODS
    """For the targets that are discovered."""
    excepted: tuple[Entry, ...] = ()
    sample: int | Literal["all"] | None = None
    resets_are_blocks: bool = False
    profile: str = ""


class Policy(NamedTuple):
    rules: tuple[Rule, ...] = ()
    profiles: tuple[str, ...] = ()
    excepted: tuple[Entry, ...] = ()
    timeout: float = 1.0
    decoys: tuple[Address, ...] | None = None
    proxies: tuple[Proxy, ...] = ()


def _with_port_hint(target: Target) -> Target:
    """Without brackets a port becomes part of an IPv6 address, and a dead address passes."""
    host, _, last_group = target.text.rpartition(":")
    if last_group not in _FAMILIAR_PORTS or "::" not in host or host.endswith(":"):
        return target
    note = (
        f"{target.text} is read as one address; for port {last_group} write [{host}]:{last_group}"
    )
    return target._replace(note=note)


def parse_spec(text: str, methods: Methods) -> Entry:
    """TARGET, which takes `methods`, or TARGET:PORTS, or TARGET:PORTS/udp."""
    refuse_url(text, with_port=True)
    may_have_ports = text.count(":") == 1 or text.startswith("[")
    match = (may_have_ports and re.fullmatch(_WITH_PORTS, text)) or (
        "/" in text and re.fullmatch(_BLOCK_WITH_PORTS, text)
    )
    if not match:
        if text.lower().endswith(("/tcp", "/udp")):
            raise TargetError(
                f"{quoted(text)} needs a port, as in 192.0.2.1:53/udp or [::1]:53/udp"
            )
        return Entry(text, _with_port_hint(parse_target(text)), methods)
    host, ports, protocol = match[1], match[2], (match[3] or "tcp").lower()
    if protocol not in ("tcp", "udp"):
        raise TargetError(f"{quoted(text)} must end in its ports, /tcp or /udp")
    target = parse_target(host.replace("[", "").replace("]", "") if host[:1] == "[" else host)
    chosen = Intervals(port_ranges(ports))
    return Entry(text, target, Methods(tcp=chosen) if protocol == "tcp" else Methods(udp=chosen))
