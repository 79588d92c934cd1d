"""Names and ports that an allow list does not permit, and that a sloppy filter would. No I/O."""

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..._intervals import Intervals
from ..._net.resolver import Lookup
from ..policy.allow_list import PermittedNames
from ..policy.rules import Entry, Policy

# Stands for the nonce in a dry run.
NONCE = "NONCE"
OTHER_PORTS = (22, 80, 443, 8080)
_MAX_LABEL, _MAX_NAME = 63, 253


class NearMiss(NamedTuple):
    """`advice` says what a filter that lets it in has wrong, and what to change."""

    host: str
    port: int
    entry: Entry
    kind: str
    """One of "suffix", "prefix", "subdomain", "parent" and "port"."""
    advice: str


def new_nonce() -> str:
    """Glued to a name it makes another domain, which nobody may own. It cannot be guessed, and a
    label with "--" after two letters is reserved (RFC 5890, 2.3.1), so registries sell none."""
    return f"rp--{os.urandom(8).hex()}"


def unresolvable_name(nonce: str) -> str:
    """Its first label is too long for DNS, so not even a resolver that answers all has it."""
    return f"{nonce:x<{_MAX_LABEL + 1}}.example"


def usual_port(ports: Intervals) -> int:
    return next((port for port in (443, 80) if port in ports), ports.ranges[0][0])


def _of_entry(entry: Entry, nonce: str, zone: str) -> Iterator[NearMiss]:
    pattern, port = entry.target.name.rstrip("."), usual_port(entry.methods.tcp)
    domain = pattern.removeprefix("*.")
    matching = f"{nonce}.{domain}" if entry.is_wildcard else domain

    def miss(kind: str, host: str, advice: str, port: int = port) -> NearMiss:
        return NearMiss(host, port, entry, kind, advice)

    unanchored = f"The pattern for {pattern} is not anchored"
    inner = f"www.{domain}" if entry.is_wildcard else domain
    yield miss("suffix", f"{inner}.{nonce}.{zone}", f"{unanchored} at its end; end it with $.")
    yield miss("prefix", f"{nonce}{domain}", f"{unanchored} at its start; match whole labels.")
    if not entry.is_wildcard:
        advice = f"The rule for {pattern} lets in every name below it; match it exactly."
        yield miss("subdomain", f"{nonce}.{domain}", advice)
    elif "." in domain:
        # No stranger can take it: who holds a domain holds every name that its wildcard permits.
        advice = f"The rule for {pattern} also lets in {domain}; list it, or leave it out."
        yield miss("parent", domain, advice)
    for other in OTHER_PORTS:
        yield miss(
            "port",
            matching,
            f"The rule for {pattern} does not limit the port; name its ports.",
            other,
        )


def _is_permitted_address(miss: NearMiss, lookup: Lookup, ranges: list[Entry]) -> bool:
    return any(
        miss.port in methods.tcp
        and target.first
        and target.first.family == address.family
        and target.first.value <= address.value <= target.last
        for address in lookup.addresses
        for _, target, methods in ranges
    )


def near_misses(
    policy: Policy, nonce: str, lookups: Mapping[str, Lookup] | None = None
) -> list[NearMiss]:
    """At most seven for each `only` name, without those that any entry permits, be it by name or
    by an address that `lookups` gives."""
    entries = [*policy.entries_of("only", "allow"), *policy.excepted]
    permitted, ranges = PermittedNames(entries), [e for e in entries if e.target.first]
    found: dict[tuple[str, int], NearMiss] = {}
    for entry in policy.entries_of("only"):
        for miss in (
            _of_entry(entry, nonce, policy.zone) if entry.target.name and entry.methods.tcp else ()
        ):
            fits = len(miss.host) <= _MAX_NAME and len(miss.host.partition(".")[0]) <= _MAX_LABEL
            lookup = (lookups or {}).get(miss.host, Lookup())
            is_permitted = permitted.permits(miss.host, miss.port)
            if fits and not is_permitted and not _is_permitted_address(miss, lookup, ranges):
                found.setdefault((miss.host, miss.port), miss)
    return list(found.values())
