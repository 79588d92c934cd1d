"""Takes what a filter denies out of what it allows. No I/O.

In a policy it is the other way round: an `only` entry is taken out of an equal deny. And a deny
rule is probed, so it has no wildcard.
"""

from collections.abc import Iterator, Sequence

from ..._intervals import Intervals
from ..._targets.ports import format_ports
from ..._text import abridged
from ..allow_list import patterns_of
from ..port_sets import usual_port
from ..rules import EVERY_METHOD, Entry, Methods
from ..specs import parse_spec
from .source import ImportedList, split_port

_ANY_HOST = "*"
# Reserved, as a nonce is. It stays the same, since a policy's digest and baseline depend on it.
_SAMPLE_LABEL = "rp--denied"
_MAX_NAME = 253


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


def apply_denials(allowed: Sequence[str], denied: Sequence[str], may_make_up: bool) -> ImportedList:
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
    samples, notes = _samples(patterns, wildcards, may_make_up)
    return ImportedList(only, deny + samples, notes)


def _samples(
    patterns: list[str], wildcards: dict[str, list[Intervals]], may_make_up: bool
) -> tuple[list[str], list[str]]:
    """A made-up name for each denied pattern inside an allowed one, and the notes."""
    samples, notes, unprobed = [], [], []
    for spec in patterns:
        host, port = split_port(spec)
        allowed = (ports for wider in patterns_of(host) for ports in wildcards.get(wider, ()))
        ports = Intervals(ends for each in allowed for ends in each.ranges)
        ports = ports & Intervals.of([int(port)]) if port else ports
        if not ports:
            unprobed.append(spec)
        elif may_make_up and len(name := host.replace("*", _SAMPLE_LABEL)) <= _MAX_NAME:
            samples.append(f"{name}:{usual_port(ports)}")
            notes.append(f"The denied {spec} is probed by a made-up name, {samples[-1]}.")
        else:
            notes.append(f"The denied {spec} is not probed; deny a real name that it matches.")
    if unprobed:
        listed = abridged(unprobed, 8)
        notes.append(f"A pattern cannot be probed, so no deny rule is made of {listed}.")
    return samples, notes
