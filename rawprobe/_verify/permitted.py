"""What a policy lets arrive, and what it names as denied. No I/O."""

from collections.abc import Iterable, Iterator

from .._net.addresses import Address
from .._policy.allow_list import patterns_of
from .._policy.port_sets import usual_port
from .._policy.rules import EVERY_METHOD, Entry, Methods, Policy


def united(many: Iterable[Methods]) -> Methods:
    return EVERY_METHOD.without(EVERY_METHOD.without(*many))


class Entries:
    """Finds those that cover a host, by its name or by its address."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._by_pattern: dict[str, list[Entry]] = {}
        self._ranges: list[tuple[Address, Entry]] = []
        for entry in entries:
            if first := entry.target.first:
                self._ranges.append((first, entry))
            else:
                self._by_pattern.setdefault(entry.target.name.rstrip("."), []).append(entry)

    def covering(self, name: str, address: Address | None) -> Iterator[Entry]:
        for pattern in patterns_of(name) if name else ():
            yield from self._by_pattern.get(pattern, ())
        for first, entry in self._ranges if address else ():
            assert address
            if first.family == address.family and first.value <= address.value <= entry.target.last:
                yield entry

    def methods(self, name: str, address: Address | None) -> Methods:
        return united(entry.methods for entry in self.covering(name, address))


def permitted_by(policy: Policy) -> Entries:
    return Entries([*policy.entries_of("only", "allow"), *policy.excepted])


def sample_host(entry: Entry) -> str:
    """One that the entry covers."""
    first = entry.target.first
    return first.host if first else entry.target.name.replace("*", "www").rstrip(".")


def listed_endpoints(policy: Policy) -> dict[tuple[str, int], Entry]:
    """For each listed name or single address, a host and TCP port at which it should work."""
    return {
        (sample_host(entry), usual_port(entry.methods.tcp)): entry
        for entry in policy.entries_of("only", "allow")
        if entry.methods.tcp and entry.target.size == 1
        if not (entry.target.first and entry.target.first.is_loopback)
        if entry.target.name != "localhost"
    }
