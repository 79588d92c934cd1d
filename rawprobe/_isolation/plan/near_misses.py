"""Names and ports that an allow list does not permit, and that a sloppy filter would. No I/O."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..._net.addresses import Address
from ..._net.resolver import Lookup
from ..._policy.allow_list import PermittedNames
from ..._policy.port_sets import usual_port
from ..._policy.rules import Entry, Policy
from ..._targets.syntax import Target

OTHER_PORTS = (22, 80, 443, 8080)
_MAX_LABEL, _MAX_NAME = 63, 253


class NearMiss(NamedTuple):
    host: str
    port: int
    entry: Entry
    kind: str
    """One of "suffix", "prefix", "subdomain", "parent" and "port"."""

    @property
    def has_address(self) -> bool:
        """A listed host on another port, as against a name that was made up."""
        return self.kind == "port" and not self.entry.is_wildcard


def new_nonce() -> str:
    """Glued to a name it makes another domain, which nobody may own. It cannot be guessed, and a
    label with "--" after two letters is reserved (RFC 5890, 2.3.1), so registries sell none."""
    return f"rp--{os.urandom(8).hex()}"


def unresolvable_name(nonce: str) -> str:
    """Its first label is too long for DNS, so not even a resolver that answers all has it."""
    return f"{nonce:x<{_MAX_LABEL + 1}}.example"


def _on_other_ports(entry: Entry, host: str) -> Iterator[NearMiss]:
    return (NearMiss(host, port, entry, "port") for port in OTHER_PORTS)


def _of_name(entry: Entry, nonce: str, zone: str) -> Iterator[NearMiss]:
    domain, port = entry.target.name.rstrip(".").removeprefix("*."), usual_port(entry.methods.tcp)
    inner = f"www.{domain}" if entry.is_wildcard else domain
    yield NearMiss(f"{inner}.{nonce}.{zone}", port, entry, "suffix")
    yield NearMiss(f"{nonce}{domain}", port, entry, "prefix")
    if not entry.is_wildcard:
        yield NearMiss(f"{nonce}.{domain}", port, entry, "subdomain")
    elif "." in domain:
        # No stranger can take it: who holds a domain holds every name that its wildcard permits.
        yield NearMiss(domain, port, entry, "parent")
    yield from _on_other_ports(entry, f"{nonce}.{domain}" if entry.is_wildcard else domain)


def _of_address(entry: Entry) -> Iterator[NearMiss]:
    """A range gets none, since nothing says which of its addresses are hosts."""
    address = entry.target.first
    if address and entry.target.size == 1 and not (address.is_loopback or address.zone):
        yield from _on_other_ports(entry, address.host)


class _PermittedAddresses:
    def __init__(self, entries: list[Entry], lookups: Mapping[str, Lookup]) -> None:
        self._lookups = lookups
        self._ranges = [entry for entry in entries if entry.target.size > 1]
        self._single: dict[Address, list[Entry]] = {}
        for entry in entries:
            for address in self._addresses(entry.target) if entry.target.size == 1 else ():
                self._single.setdefault(address, []).append(entry)

    def _addresses(self, target: Target) -> Sequence[Address]:
        return (
            [target.first] if target.first else self._lookups.get(target.name, Lookup()).addresses
        )

    def _entries_at(self, address: Address) -> Iterator[Entry]:
        yield from self._single.get(address, ())
        for entry in self._ranges:
            first, last = entry.target.first, entry.target.last
            if first and first.family == address.family and first.value <= address.value <= last:
                yield entry

    def permits(self, miss: NearMiss) -> bool:
        """One name does not permit another at the same address, but it does permit that address."""
        own = miss.entry.target.first
        addresses = [own] if own else self._lookups.get(miss.host, Lookup()).addresses
        entries = (entry for address in addresses for entry in self._entries_at(address))
        return any(miss.port in e.methods.tcp and (own or e.target.first) for e in entries)


def near_misses(
    policy: Policy, nonce: str, lookups: Mapping[str, Lookup] | None = None
) -> list[NearMiss]:
    """At most seven for each `only` name and four for each single address, without those that any
    entry permits, be it by name or by an address that `lookups` gives."""
    entries = [*policy.entries_of("only", "allow"), *policy.excepted]
    names, addresses = PermittedNames(entries), _PermittedAddresses(entries, lookups or {})
    found: dict[tuple[str, int], NearMiss] = {}
    for entry in policy.entries_of("only"):
        if not entry.methods.tcp:
            continue
        for miss in (
            _of_name(entry, nonce, policy.zone) if entry.target.name else _of_address(entry)
        ):
            fits = len(miss.host) <= _MAX_NAME and len(miss.host.partition(".")[0]) <= _MAX_LABEL
            if fits and not names.permits(miss.host, miss.port) and not addresses.permits(miss):
                found.setdefault((miss.host, miss.port), miss)
    return list(found.values())
