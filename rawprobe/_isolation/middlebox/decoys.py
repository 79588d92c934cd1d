"""Tests answers against decoys: addresses where nothing lives, so only a middlebox can answer."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..._intervals import Intervals
from ..._net.addresses import Address
from ..._results.outcome import Outcome
from ..._targets.syntax import Target
from ..context import Context
from ..observation import Observation, ObservationKind
from ..policy.rules import Methods, Policy
from ..probes import DirectProbes
from ..scope.blocks import ProbeBlock
from ..scope.build import Scope
from .banner_grab import Peer, direct_peer, grab_banners
from .fingerprint import compare

# Several, because a policy may name one of them as a target.
_CANDIDATES = (
    *("203.0.113.251", "203.0.113.117", "203.0.113.43"),
    *("2001:db8:dec0::dec0", "2001:db8:dec0:7a11::dec0", "2001:db8:dec0:f00d::dec0"),
)


class ProbeKind(NamedTuple):
    """What a decoy's probe has in common with the target's."""

    family: int
    protocol: str
    port: int | None


_Endpoint = tuple[Address | None, ProbeKind, str]


def _names(target: Target, address: Address) -> bool:
    first = target.first
    return bool(
        first and first.family == address.family and first.value <= address.value <= target.last
    )


def choose_decoys(policy: Policy, scopes: list[Scope], context: Context) -> list[Address]:
    """Names play no part, so that a dry run, which looks none up, makes the same choice."""
    blocks = [block for scope in scopes for block in scope.blocks if not block.target.name]
    taken = context.own_addresses() | set(context.gateways())
    candidates = map(Address.from_text, _CANDIDATES) if policy.decoys is None else policy.decoys
    free = [
        decoy
        for decoy in candidates
        if decoy not in taken
        and not any(block.holds(decoy) for block in blocks)
        and not any(_names(entry.target, decoy) for entry in policy.excepted)
    ]
    if policy.decoys is None:
        return list({decoy.family: decoy for decoy in reversed(free)}.values())[::-1]
    return free


def _blocks(decoys: list[Address], wanted_kinds: Iterable[ProbeKind]) -> list[ProbeBlock]:
    wanted, blocks = set(wanted_kinds), []
    for decoy in decoys:
        mine = [probe for probe in wanted if probe.family == decoy.family]
        tcp, udp = (
            Intervals.of(probe.port or 0 for probe in mine if probe.protocol == protocol)
            for protocol in ("tcp", "udp")
        )
        methods = Methods(any(probe.protocol == "icmp" for probe in mine), tcp, udp)
        if methods.size:
            blocks.append(ProbeBlock(Target.at(decoy), methods, decoy, Intervals.of([decoy.value])))
    return blocks


class DecoyTest:
    def __init__(self, decoys: list[Address], timeout: float, context: Context) -> None:
        self._decoys = decoys
        self._timeout = timeout
        self._context = context
        self._own = context.own_addresses()
        self._heard: dict[ProbeKind, dict[Address | None, Observation]] = {}
        self._compared: dict[_Endpoint, tuple[ObservationKind, str]] = {}
        self._is_complete = False

    def _probe_kind(self, address: Address, protocol: str, port: int | None) -> ProbeKind | None:
        has_decoy = any(decoy.family == address.family for decoy in self._decoys)
        if address.is_loopback or address in self._own or not has_decoy:
            return None
        return ProbeKind(address.family, protocol, port)

    def _kind_to_test(self, seen: Observation) -> ProbeKind | None:
        if (
            seen.kind is not ObservationKind.REACHED
            or seen.address is None
            or seen.protocol is None
        ):
            return None
        return self._probe_kind(seen.address, seen.protocol, seen.port)

    def blocks_for(self, expected_to_answer: Iterable[ProbeBlock]) -> list[ProbeBlock]:
        """Decoy probes that can go in the main plan, which saves waiting for them afterwards."""
        wanted_kinds = (
            self._probe_kind(block.base, protocol, port or None)
            for block in expected_to_answer
            if block.base
            for protocol, ports in block.methods.protocols()
            for port in ports
        )
        return _blocks(self._decoys, filter(None, wanted_kinds))

    def learn(self, probes: DirectProbes, blocks: list[ProbeBlock]) -> None:
        for block in blocks:
            for seen in probes.observe(block):
                if seen.address and seen.protocol:
                    probe = ProbeKind(seen.address.family, seen.protocol, seen.port)
                    self._heard.setdefault(probe, {}).setdefault(seen.address, seen)

    def _imitator(self, seen: Observation, probe: ProbeKind) -> Observation | None:
        """A decoy that was answered as the target was. One live decoy alone must hide no leak."""
        heard = list(self._heard.get(probe, {}).values())
        is_closed = seen.outcome is Outcome.CLOSED
        alike = [
            d
            for d in heard
            if d.kind is ObservationKind.REACHED and (d.outcome is Outcome.CLOSED) == is_closed
        ]
        return heard[0] if heard and alike == heard else None

    def run(self, observations: Iterable[Observation]) -> None:
        answers = [(seen, probe) for seen in observations if (probe := self._kind_to_test(seen))]
        if blocks := _blocks(
            self._decoys, (probe for _, probe in answers if probe not in self._heard)
        ):
            probes = DirectProbes(blocks, self._timeout, self._context)
            probes.run()
            self.learn(probes, blocks)
        pairs: dict[_Endpoint, _Endpoint] = {}
        for seen, probe in answers:
            decoy = self._imitator(seen, probe)
            if decoy and probe.protocol != "icmp" and seen.outcome is not Outcome.CLOSED:
                pairs[seen.address, probe, seen.host] = (decoy.address, probe, decoy.host)
        if pairs:
            self._compare(pairs)
        self._is_complete = True

    def _compare(self, pairs: dict[_Endpoint, _Endpoint]) -> None:
        peers: dict[_Endpoint, Peer] = {
            (address, probe, host): direct_peer(host, address, probe.protocol, probe.port)
            for address, probe, host in (*pairs.values(), *pairs)
            if address and probe.port
        }
        said = grab_banners(peers, self._timeout)
        self._compared = {key: compare(said[key], said[decoy]) for key, decoy in pairs.items()}

    def _verify(self, seen: Observation) -> Observation:
        probe = self._kind_to_test(seen)
        if probe is None:
            return seen
        if not self._is_complete:
            reason = f"{seen.reason} The run was interrupted before a decoy could confirm it."
            return seen._replace(kind=ObservationKind.FAILED, reason=reason)
        if self._imitator(seen, probe) is None:
            return seen
        if probe.protocol == "icmp":
            kind, reason = (
                ObservationKind.FORGED_PING,
                "A decoy answers pings too, so this proves nothing.",
            )
        elif seen.outcome is Outcome.CLOSED:
            kind, reason = (
                ObservationKind.INTERCEPTED,
                "A middlebox sent port unreachable, as it does for a decoy.",
            )
        else:
            kind, reason = self._compared[seen.address, probe, seen.host]
        responder = seen.responder if kind is ObservationKind.REACHED else None
        return seen._replace(kind=kind, reason=reason, responder=responder)

    def verify(self, observations: Iterable[Observation]) -> Iterator[Observation]:
        return map(self._verify, observations)
