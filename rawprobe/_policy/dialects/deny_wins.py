"""Takes what a filter denies out of what it allows. No I/O.

In a policy it is the other way round: an `only` entry is taken out of an equal deny. And a deny
rule is probed, so it has no wildcard.
"""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from ..._intervals import Intervals
from ..._targets.ports import format_ports
from ..._text import abridged, quoted
from ..allow_list import is_too_wide, patterns_of
from ..port_sets import ALL_PORTS, usual_port
from ..rules import EVERY_METHOD, Entry, Methods
from ..specs import parse_spec
from .imported import ImportedList, host_spec, split_port

_ANY_HOST = "*"
# Reserved, as a nonce is. It stays the same, since a policy's digest and baseline depend on it.
_SAMPLE_LABEL = "rp--denied"
_MAX_NAME = 253


def _is_glob(host: str) -> bool:
    return host != _ANY_HOST and bool(re.search("[*?]", host.removeprefix("*.")))


def denied_spec(host: str, port: str | None = None) -> str:
    """As `host_spec`, but `*` and `?` may stand anywhere."""
    if host != _ANY_HOST and not _is_glob(host):
        return host_spec(host, port)
    host_spec(re.sub("[*?]", "x", host), port)
    return host.lower() if port is None else f"{host.lower()}:{port}"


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


def specs_of(host: str, ports: Intervals) -> Iterator[str]:
    if ports:
        yield host if ports == ALL_PORTS else f"{host}:{','.join(format_ports(ports))}"


def probe_by_sample(found: ImportedList, spec: str, ports: Intervals, may_make_up: bool) -> None:
    """For a denied `*.name` that lies inside what is allowed on those ports."""
    name = split_port(spec)[0].replace("*", _SAMPLE_LABEL)
    if may_make_up and len(name) <= _MAX_NAME:
        found.deny.append(sample := f"{name}:{usual_port(ports)}")
        found.notes.append(f"The denied {spec} is probed by a made-up name, {sample}.")
    else:
        found.notes.append(f"The denied {spec} is not probed; deny a real name that it matches.")


def _without_globs(found: ImportedList, denied: Sequence[str]) -> Iterator[str]:
    for spec in denied:
        host, port = split_port(spec)
        if not _is_glob(host):
            yield spec
            continue
        found.notes.append(
            f"The denied {quoted(spec)} is applied only to the entries that it matches."
        )
        names = (split_port(allowed)[0] for allowed in found.only)
        yield from (host_spec(name, port) for name in names if fnmatchcase(name, host))


def _without_blocks(found: ImportedList, blocks: list[Entry]) -> list[str]:
    """Takes out the addresses that lie in a denied block. Returns the blocks too wide to probe."""
    denied = {
        family: Intervals(
            (target.first.value, target.last)
            for _, target, _ in blocks
            if target.first and target.first.family == family
        )
        for family in (4, 6)
    }

    def is_denied(spec: str) -> bool:
        first, last = (target := _entry(spec).target).first, target.last
        return first is not None and not Intervals([(first.value, last)]) - denied[first.family]

    found.only[:] = [spec for spec in found.only if not (blocks and is_denied(spec))]
    found.deny.extend(block.text for block in blocks if not is_too_wide(block.target))
    return [block.text for block in blocks if is_too_wide(block.target)]


def apply_denials(found: ImportedList, denied: Sequence[str], may_make_up: bool) -> None:
    """Each of `denied` is what `denied_spec` gives, or a block of addresses."""
    if not denied:
        return
    unprobed = _without_blocks(found, [_entry(spec) for spec in denied if "/" in spec])
    ports_of, patterns = dict[str, list[tuple[int, int]]](), list[str]()
    for spec in _without_globs(found, [spec for spec in denied if "/" not in spec]):
        host, port = split_port(spec)
        (patterns if host.startswith("*") else found.deny).append(spec)
        key = host if host == _ANY_HOST else _host(_entry(host))
        ports_of.setdefault(key, []).append((int(port), int(port)) if port else (1, 65535))
    taken = {key: Methods(tcp=Intervals(ranges)) for key, ranges in ports_of.items()}

    allowed, wildcards = list(map(_entry, found.only)), dict[str, Intervals]()
    found.only.clear()
    for entry in allowed:
        own, *wider = (taken.get(key, Methods()) for key in _covering(entry))
        host, left = _host(entry), entry.methods.without(own, *wider)
        found.only.extend([entry.text] if left == entry.methods else specs_of(host, left.tcp))
        if entry.is_wildcard:
            wildcards[host] = wildcards.get(host, Intervals()) | left.tcp
        elif entry.target.size == 1:
            # A listed host that a pattern denies is the one way to probe that pattern.
            overruled = entry.methods.without(own).tcp - left.tcp
            is_whole = overruled.size > 1 and not left.tcp
            found.deny.extend(specs_of(host, ALL_PORTS if is_whole else overruled))
    for spec in patterns:
        host, port = split_port(spec)
        around = (wildcards.get(wider, Intervals()) for wider in patterns_of(host))
        ports = Intervals(ends for each in around for ends in each.ranges)
        if ports := ports & Intervals.of([int(port)]) if port else ports:
            probe_by_sample(found, spec, ports, may_make_up)
        else:
            unprobed.append(spec)
    if unprobed:
        listed = abridged(unprobed, 8)
        found.notes.append(f"A pattern cannot be probed, so no deny rule is made of {listed}.")
