"""Takes what a filter denies out of what it allows. No I/O.

In a policy it is the other way round: an `only` entry is taken out of an equal deny. And a deny
rule is probed, so it has no wildcard.
"""

from collections.abc import Iterator, Sequence

from ...._intervals import Intervals
from ...._targets.ports import format_ports
from ...._text import abridged
from ..allow_list import patterns_of
from ..rules import EVERY_METHOD, Entry, Methods
from ..specs import parse_spec
from .source import ImportedList, split_port

_ANY_HOST = "*"


def _entry(spec: str) -> Entry:
    return parse_spec(spec, EVERY_METHOD, wildcards=True)


def _host(entry: Entry) -> str:
    """One spelling for each name and each single address."""
    target = entry.target
    if target.first and target.size == 1:
        return f"[{target.first}]" if target.first.family == 6 else str(target.first)
    return target.name.rstrip(".") or (f"[{target.text}]" if ":" in target.text else target.text)


def _covering(entry: Entry) -> list[str]:
    """The patterns that match all that the entry does, itself first."""
    name = entry.target.name
    return [*dict.fromkeys(patterns_of(name) if name else [_host(entry)]), _ANY_HOST]


def _specs(host: str, methods: Methods) -> Iterator[str]:
    if methods == EVERY_METHOD:
        yield host
    elif methods.tcp:
        yield f"{host}:{','.join(format_ports(methods.tcp))}"


def apply_denials(allowed: Sequence[str], denied: Sequence[str]) -> ImportedList:
    """Each of `denied` is a name, `*.name`, an address or `*`, with one TCP port or none."""
    if not denied:
        return ImportedList(list(allowed), [], [])
    ports_of: dict[str, list[tuple[int, int]]] = {}
    deny, patterns = list[str](), list[str]()
    for spec in denied:
        host, port = split_port(spec)
        (patterns if host.startswith("*") else deny).append(spec)
        key = host if host == _ANY_HOST else _host(_entry(host))
        ports_of.setdefault(key, []).append((int(port), int(port)) if port else (1, 65535))
    taken = {key: Methods(tcp=Intervals(ranges)) for key, ranges in ports_of.items()}

    only, wildcards = list[str](), dict[str, list[Intervals]]()
    for entry in map(_entry, allowed):
        own, *wider = (taken.get(key, Methods()) for key in _covering(entry))
        left = entry.methods.without(own, *wider)
        if left == entry.methods:
            only.append(entry.text)
        else:
            only += _specs(_host(entry), left)
        if entry.is_wildcard:
            wildcards.setdefault(_host(entry), []).append(left.tcp)
        elif entry.target.size == 1:
            # A listed host that a pattern denies is the one way to probe that pattern.
            overruled = Methods(tcp=entry.methods.without(own).tcp - left.tcp)
            is_whole = overruled.tcp.size > 1 and not left.tcp
            deny += _specs(_host(entry), EVERY_METHOD if is_whole else overruled)
    return ImportedList(only, deny, list(_notes(patterns, wildcards)))


def _notes(patterns: list[str], wildcards: dict[str, list[Intervals]]) -> Iterator[str]:
    outside = []
    for spec in patterns:
        host, port = split_port(spec)
        wider = [
            pattern
            for pattern in patterns_of(host)
            if any(int(port) in ports if port else ports for ports in wildcards.get(pattern, ()))
        ]
        if wider:
            yield (
                f"The denied {spec} cannot be cut out of {wider[0]}, so it counts as permitted."
                " Deny a name that it matches, to test it."
            )
        else:
            outside.append(spec)
    if outside:
        yield f"A pattern cannot be probed, so no deny rule is made of {abridged(outside, 8)}."
