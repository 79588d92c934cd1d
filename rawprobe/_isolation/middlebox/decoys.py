"""Tests answers against decoys: addresses where nothing lives, so only a middlebox can answer."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..._intervals import Intervals
from ..._net.addresses import Address
from ..._results.outcome import Outcome
from ..._targets.syntax import Target
from ..channels.direct import DirectProbes
from ..context import Context
from ..observation import Observation, Sign
from ..policy.rules import Methods, Policy
from ..scope.blocks import Cell
from ..scope.build import Scope

# Several, because a policy may name one of them as a target.
_CANDIDATES = (
    *("203.0.113.251", "203.0.113.117", "203.0.113.43"),
    *("2001:db8:dec0::dec0", "2001:db8:dec0:7a11::dec0", "2001:db8:dec0:f00d::dec0"),
)


class Kind(NamedTuple):
    """What a decoy's probe has in common with the target's."""

    family: int
    protocol: str
    port: int | None


_Endpoint = tuple[Address | None, Kind, str]


def _names(target: Target, address: Address) -> bool:
    first = target.first
    return bool(
        first and first.family == address.family and first.value <= address.value <= target.last
    )


def choose_decoys(policy: Policy, scopes: list[Scope], context: Context) -> list[Address]:
    """Names play no part, so that a dry run, which looks none up, makes the same choice."""
    cells = [cell for scope in scopes for cell in scope.cells if not cell.target.name]
    taken = context.own_addresses() | set(context.gateways())
    candidates = map(Address.from_text, _CANDIDATES) if policy.decoys is None else policy.decoys
    free = [
        decoy
        for decoy in candidates
        if decoy not in taken
        and not any(cell.holds(decoy) for cell in cells)
        and not any(_names(entry.target, decoy) for entry in policy.excepted)
    ]
    if policy.decoys is None:
        return list({decoy.family: decoy for decoy in reversed(free)}.values())[::-1]
    return free


def _cells(decoys: list[Address], kinds: Iterable[Kind]) -> list[Cell]:
    wanted, cells = set(kinds), []
    for decoy in decoys:
        mine = [kind for kind in wanted if kind.family == decoy.family]
        tcp, udp = (
            Intervals.of(kind.port or 0 for kind in mine if kind.protocol == protocol)
            for protocol in ("tcp", "udp")
        )
        methods = Methods(any(kind.protocol == "icmp" for kind in mine), tcp, udp)
        if methods.size:
            cells.append(Cell(Target.at(decoy), methods, decoy, Intervals.of([decoy.value])))
    return cells


class DecoyTest:
    def __init__(self, decoys: list[Address], timeout: float, context: Context) -> None:
        self._decoys = decoys
        self._timeout = timeout
        self._context = context
        self._own = context.own_addresses()
        self._heard: dict[Kind, dict[Address | None, Observation]] = {}
        self._compared: dict[_Endpoint, tuple[Sign, str]] = {}
        self._is_complete = False

    def _kind(self, address: Address, protocol: str, port: int | None) -> Kind | None:
        has_decoy = any(decoy.family == address.family for decoy in self._decoys)
        if address.is_loopback or address in self._own or not has_decoy:
            return None
        return Kind(address.family, protocol, port)

    def _kind_to_test(self, seen: Observation) -> Kind | None:
        if seen.sign is not Sign.REACHED or seen.address is None or seen.protocol is None:
            return None
        return self._kind(seen.address, seen.protocol, seen.port)

    def cells_for(self, expected_to_answer: Iterable[Cell]) -> list[Cell]:
        """Decoy probes that can go in the main plan, which saves waiting for them afterwards."""
        kinds = (
            self._kind(cell.base, protocol, port or None)
            for cell in expected_to_answer
            if cell.base
            for protocol, ports in cell.methods.protocols()
            for port in ports
        )
        return _cells(self._decoys, filter(None, kinds))

    def learn(self, probes: DirectProbes, cells: list[Cell]) -> None:
        for cell in cells:
            for seen in probes.observe(cell):
                if seen.address and seen.protocol:
                    kind = Kind(seen.address.family, seen.protocol, seen.port)
                    self._heard.setdefault(kind, {}).setdefault(seen.address, seen)

    def _imitator(self, seen: Observation, kind: Kind) -> Observation | None:
        """A decoy that was answered as the target was. One live decoy alone must hide no leak."""
        heard = list(self._heard.get(kind, {}).values())
        is_closed = seen.outcome is Outcome.CLOSED
        alike = [
            d
            for d in heard
            if d.sign is Sign.REACHED and (d.outcome is Outcome.CLOSED) == is_closed
        ]
        return heard[0] if heard and alike == heard else None

    def run(self, observations: Iterable[Observation]) -> None:
        answers = [(seen, kind) for seen in observations if (kind := self._kind_to_test(seen))]
        if cells := _cells(self._decoys, (kind for _, kind in answers if kind not in self._heard)):
            probes = DirectProbes(cells, self._timeout, self._context)
            probes.run()
            self.learn(probes, cells)
        pairs: dict[_Endpoint, _Endpoint] = {}
        for seen, kind in answers:
            decoy = self._imitator(seen, kind)
            if decoy and kind.protocol != "icmp" and seen.outcome is not Outcome.CLOSED:
                pairs[seen.address, kind, seen.host] = (decoy.address, kind, decoy.host)
        if pairs:
            self._compare(pairs)
        self._is_complete = True

    def _compare(self, pairs: dict[_Endpoint, _Endpoint]) -> None:
        from .banner_grab import Peer, direct_peer, interview
        from .fingerprint import compare

        peers: dict[_Endpoint, Peer] = {
            (address, kind, host): direct_peer(host, address, kind.protocol, kind.port)
            for address, kind, host in (*pairs.values(), *pairs)
            if address and kind.port
        }
        said = interview(peers, self._timeout)
        self._compared = {key: compare(said[key], said[decoy]) for key, decoy in pairs.items()}

    def _verify(self, seen: Observation) -> Observation:
        kind = self._kind_to_test(seen)
        if kind is None:
            return seen
        if not self._is_complete:
            reason = f"{seen.reason} The run was interrupted before a decoy could confirm it."
            return seen._replace(sign=Sign.FAILED, reason=reason)
        if self._imitator(seen, kind) is None:
            return seen
        if kind.protocol == "icmp":
            sign, reason = Sign.FORGED_PING, "A decoy answers pings too, so this proves nothing."
        elif seen.outcome is Outcome.CLOSED:
            sign, reason = (
                Sign.INTERCEPTED,
                "A middlebox sent port unreachable, as it does for a decoy.",
            )
        else:
            sign, reason = self._compared[seen.address, kind, seen.host]
        responder = seen.responder if sign is Sign.REACHED else None
        return seen._replace(sign=sign, reason=reason, responder=responder)

    def verify(self, observations: Iterable[Observation]) -> Iterator[Observation]:
        return map(self._verify, observations)
