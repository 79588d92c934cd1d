"""The SPEC notation: one target with its ports."""

import re

from .._errors import TargetError
from .._targets.syntax import Target, parse_target
from .._targets.tokenize import refuse_url, split_targets
from .._text import UNDECODABLE, quoted
from .port_sets import ports_of
from .rules import Entry, Methods

_FAMILIAR_PORTS = ("22", "53", "80", "443", "2375", "2379", "3128", "5432", "6443", "8080", "8443")
_WITH_PORTS = r"(\[[^\]]*\](?:/[0-9]+)?|[^:]*):([^:/]*)(?:/([^:]*))?"
_BLOCK_WITH_PORTS = r"([^/]*/[0-9]+):([^:/]*)(?:/([^:]*))?"
_MORE_PORTS = "(?i)(?:[0-9]+(?:-[0-9]+)?|common)(?:/(?:tcp|udp))?"


def _with_port_hint(target: Target) -> Target:
    """Without brackets a port becomes part of an IPv6 address, and a dead address passes."""
    host, _, last_group = target.text.rpartition(":")
    if last_group not in _FAMILIAR_PORTS or "::" not in host or host.endswith(":"):
        return target
    note = (
        f"{target.text} is read as one address; for port {last_group} write [{host}]:{last_group}"
    )
    return target._replace(note=note)


def _parse_host(text: str, wildcards: bool) -> Target:
    if text == "*":
        raise TargetError("'*' is every host; name the hosts, or the domains as in *.example.com")
    if not text.startswith("*."):
        if "*" in text and not text.endswith(".*"):
            raise TargetError(
                f"{quoted(text)}: a wildcard is a whole first label, as in *.a.example"
            )
        return parse_target(text)
    if not wildcards:
        raise TargetError(
            f"{quoted(text)} cannot be probed; name one host. Wildcards are for `only` and `except`"
        )
    parent = _parse_host(text[2:], wildcards=False)
    if not parent.name:
        raise TargetError(f"{quoted(text)} needs a domain after the wildcard, not an address")
    return Target(text, name=f"*.{parent.name}")


def parse_spec(text: str, methods: Methods, *, wildcards: bool = False) -> Entry:
    """TARGET, which takes `methods`, or TARGET:PORTS, or TARGET:PORTS/udp."""
    refuse_url(text, with_port=True)
    if text.startswith("unix:") and not text[5:6].isdigit():
        raise TargetError(f"{quoted(text)}: a Unix socket stands alone, in a deny or allow rule")
    may_have_ports = text.count(":") == 1 or text.startswith("[")
    match = (may_have_ports and re.fullmatch(_WITH_PORTS, text)) or (
        "/" in text and re.fullmatch(_BLOCK_WITH_PORTS, text)
    )
    if not match:
        if text.lower().endswith(("/tcp", "/udp")):
            raise TargetError(
                f"{quoted(text)} needs a port, as in 192.0.2.1:53/udp or [::1]:53/udp"
            )
        return Entry(text, _with_port_hint(_parse_host(text, wildcards)), methods)
    host, ports, protocol = match[1], match[2], (match[3] or "tcp").lower()
    if protocol not in ("tcp", "udp"):
        raise TargetError(f"{quoted(text)} must end in its ports, /tcp or /udp")
    bare = host.replace("[", "").replace("]", "") if host[:1] == "[" else host
    target, chosen = _parse_host(bare, wildcards), ports_of(ports, protocol)
    return Entry(text, target, Methods(tcp=chosen) if protocol == "tcp" else Methods(udp=chosen))


def parse_specs(text: str, methods: Methods, *, wildcards: bool = False) -> list[Entry]:
    """Commas part SPECs, and also the ports within one."""
    specs: list[list[str]] = []
    for word in split_targets(text, with_port=True):
        if specs and ":" in specs[-1][0] and re.fullmatch(_MORE_PORTS, word):
            specs[-1].append(word)
        else:
            specs.append([word])
    if not specs:
        raise TargetError("a target is empty")
    return [parse_spec(",".join(spec), methods, wildcards=wildcards) for spec in specs]


def socket_in(text: str) -> str | None:
    """The path or "@name" of a `unix:` target. `unix:80` is a port of the host named unix."""
    scheme, colon, path = text.strip().partition(":")
    if scheme != "unix" or not colon or re.fullmatch(r"[0-9][0-9,-]*(?:/(?:tcp|udp))?", path):
        return None
    path = path.removeprefix("//") if path.startswith("///") else path
    if path in ("", "@") or "\0" in path or UNDECODABLE in path:
        raise TargetError(f"{quoted(text)} needs a path or @name in UTF-8, as in unix:/run/a.sock")
    return path
