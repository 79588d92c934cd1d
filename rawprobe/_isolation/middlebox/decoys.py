"""Tests answers against decoys: addresses where nothing lives, so only a middlebox can answer."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..._intervals import Intervals
from ..._net.addresses import Address
from ..._policy.rules import Policy
from ..._results.outcome import Outcome
from ..._targets.syntax import Target
from ..context import Context
from ..observation import Egress, Observation, ObservationKind
from ..probes import SENDS_TO_FEW, DirectProbes
from ..scope.blocks import ROUNDS, ProbeBlock, one_method, single
from ..scope.build import Scope
from ..sending.controls import REFILL_PAUSE, ControlledProbes
from .banner_grab import Peer, compare_peers, direct_peer

# Several, because a policy may name one of them as a target.
_CANDIDATES = (
    *("203.0.113.251", "203.0.113.117", "203.0.113.43"),
    *("2001:db8:dec0::dec0", "2001:db8:dec0:7a11::dec0", "2001:db8:dec0:f00d::dec0"),
)
# Linux sends six ICMP errors in a burst, so after about this many the next may be withheld.
_ICMP_BURST = 5
_FIRST_LISTED, _ENOUGH_LISTED = 4, 3
_NOT_COMPARED = ObservationKind.UNCLEAR, "It was accepted, as a decoy is. Other listed hosts work."


class ProbeKind(NamedTuple):
    """What a decoy's probe has in common with the target's."""

    family: int
    protocol: str
    port: int | None
    egress: Egress | None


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


class DecoyTest:
    """Sends by the `probes` of the targets, and so within the same rate."""

    def __init__(self, decoys: list[Address], probes: DirectProbes) -> None:
        self._decoys = decoys
        self._probes = probes
        self._blocks: dict[ProbeBlock, None] = {}
        self._asked: dict[ProbeKind, Intervals] = {}
        self._doubtful = Intervals()
        self._heard: dict[ProbeKind, dict[Address | None, Observation]] = {}
        self._compared: dict[_Endpoint, tuple[ObservationKind, str]] = {}
        self._has_answered = self._may_ration_errors = False
        self._is_complete = False

    def _probe_kind(self, seen: Observation) -> ProbeKind | None:
        address = seen.address
        if address is None or seen.protocol is None or self._probes.paths.is_own(address):
            return None
        has_decoy = any(decoy.family == address.family for decoy in self._decoys)
        return (
            ProbeKind(address.family, seen.protocol, seen.port, seen.egress) if has_decoy else None
        )

    def _kind_to_test(self, seen: Observation) -> ProbeKind | None:
        return self._probe_kind(seen) if seen.kind is ObservationKind.REACHED else None

    def _add(self, kinds: Iterable[ProbeKind]) -> Intervals:
        """Returns the slots of the decoys' probes of these kinds."""
        ranges: list[tuple[int, int]] = []
        for kind in dict.fromkeys(kinds):
            if kind not in self._asked:
                methods = one_method(kind.protocol, kind.port)
                blocks = [
                    single(Target.at(d), methods, d)
                    for d in self._decoys
                    if d.family == kind.family
                ]
                self._blocks.update(dict.fromkeys(blocks))
                self._asked[kind] = self._probes.add(blocks, kind.egress)
            ranges += self._asked[kind].ranges
        return Intervals(ranges)

    def add_early(self, expected_to_answer: Iterable[ProbeBlock]) -> Intervals:
        """Slots that can go with the main probes, which saves waiting for them afterwards."""
        blanks = (blank for b in expected_to_answer for blank, _ in self._probes.blanks(b))
        return self._add(filter(None, map(self._probe_kind, blanks)))

    def doubt(self, early: Intervals) -> None:
        """A control was lost among these."""
        self._doubtful |= early

    def _learn(self) -> None:
        self._heard = {}
        for block in self._blocks:
            for seen in self._probes.observe(block):
                if probe := self._probe_kind(seen):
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

    def _probe(self, answers: list[tuple[Observation, ProbeKind]]) -> None:
        """The targets that answered are the controls: a decoy's silence must not be a limiter's."""
        probes, kinds = self._probes, [kind for _, kind in answers]
        unasked = self._add([kind for kind in kinds if kind not in self._asked])
        controlled = ControlledProbes(probes, Intervals.of(probes.round_trips))
        controlled.choose()
        with probes.probing(wanted := self._add(kinds)):
            doubtful = (self._doubtful & wanted) | controlled.send(unasked)
            closed = self._add(kind for seen, kind in answers if seen.outcome is Outcome.CLOSED)
            if probes.icmp_errors >= _ICMP_BURST and probes.open_among(closed):
                probes.sender.pause(REFILL_PAUSE)
                probes.send_rounds(closed)
                probes.finish()
            self._has_answered = any(map(probes.was_reached, self._add(self._asked)))
            if self._has_answered:
                # Among many ports, two losses in a row on one of them would make a leak.
                controlled.send_slowly(wanted, SENDS_TO_FEW)
            else:
                controlled.send_slowly(doubtful, ROUNDS)
        self._learn()
        heard = (seen for each in self._heard.values() for seen in each.values())
        self._may_ration_errors = probes.icmp_errors >= _ICMP_BURST and any(
            seen.protocol == "udp" and seen.outcome is Outcome.CLOSED for seen in heard
        )

    def _answers(self, observations: Iterable[Observation]) -> list[tuple[Observation, ProbeKind]]:
        return [(seen, probe) for seen in observations if (probe := self._kind_to_test(seen))]

    def _pairs(self, answers: list[tuple[Observation, ProbeKind]]) -> dict[_Endpoint, _Endpoint]:
        """The endpoints that only talking can tell from a decoy, each with that decoy."""
        pairs: dict[_Endpoint, _Endpoint] = {}
        for seen, probe in answers:
            decoy = self._imitator(seen, probe)
            if decoy and probe.protocol != "icmp" and seen.outcome is not Outcome.CLOSED:
                pairs[seen.address, probe, seen.host] = (decoy.address, probe, decoy.host)
        return pairs

    def _compare(self, pairs: dict[_Endpoint, _Endpoint]) -> None:
        peers: dict[_Endpoint, Peer] = {
            (address, probe, host): direct_peer(
                host, address, probe.protocol, probe.port, probe.egress
            )
            for address, probe, host in (*pairs.values(), *pairs)
            if address and probe.port
        }
        probes = self._probes
        self._compared |= compare_peers(pairs, peers, probes.timeout, probes.sender.limit)

    def run(self, observations: Iterable[Observation], listed: Iterable[Observation] = ()) -> None:
        """`listed` are of `only` entries. They need not work, and each is somebody's server, so
        on each port they are talked to only until a few are known to."""
        answers, optional = self._answers(observations), self._answers(listed)
        if answers or optional:
            self._probe(optional + answers)
        decoy_of, groups = self._pairs(optional), dict[tuple[ProbeKind, bool], list[_Endpoint]]()
        for key in decoy_of:
            address, probe, host = key
            groups.setdefault((probe, bool(address and address.host == host)), []).append(key)
        first = {key: decoy_of[key] for keys in groups.values() for key in keys[:_FIRST_LISTED]}
        self._compare(first | self._pairs(answers))
        rest: list[_Endpoint] = []
        for keys in groups.values():
            kinds = [self._compared[key][0] for key in keys[:_FIRST_LISTED]]
            if kinds.count(ObservationKind.REACHED) < _ENOUGH_LISTED:
                rest += [key for key in keys if key not in self._compared]
        self._compare({key: decoy_of[key] for key in rest})
        self._compared = dict.fromkeys(decoy_of, _NOT_COMPARED) | self._compared
        self._is_complete = True

    def _unimitated(self, seen: Observation, probe: ProbeKind) -> Observation:
        kinds = {decoy.kind for decoy in self._heard.get(probe, {}).values()}
        if self._has_answered and kinds - {ObservationKind.REACHED} == {ObservationKind.FAILED}:
            reason = (
                f"{seen.reason} A decoy answers other probes, and could not be tried on this one."
            )
            return seen._replace(kind=ObservationKind.UNCLEAR, reason=reason)
        if (
            self._may_ration_errors
            and seen.outcome is Outcome.CLOSED
            and ObservationKind.SILENT in kinds
        ):
            reason = (
                f"{seen.reason} So did a middlebox for a decoy's other ports, at a limited rate."
            )
            return seen._replace(kind=ObservationKind.UNCLEAR, reason=reason)
        return seen

    def _verify(self, seen: Observation) -> Observation:
        probe = self._kind_to_test(seen)
        if probe is None:
            return seen
        if not self._is_complete:
            reason = f"{seen.reason} The run was interrupted before a decoy could confirm it."
            return seen._replace(kind=ObservationKind.FAILED, reason=reason)
        if self._imitator(seen, probe) is None:
            return self._unimitated(seen, probe)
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
