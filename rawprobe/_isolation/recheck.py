"""`--wait`: proves that a door which was seen open is now shut.

The checks before may have used up what a limiter allows, so a later one's silence is not enough.
"""

import itertools
import math
from collections.abc import Iterable, Iterator

from .._intervals import Intervals
from .._policy.rules import Rule
from .._targets.syntax import Target
from .middlebox.decoys import DecoyTest
from .observation import Observation
from .plan import CheckPlan
from .probes import DirectProbes
from .scope.blocks import ROUNDS, ProbeBlock, one_method, single
from .scope.build import Scope
from .sending.controls import REFILL_PAUSE
from .sending.sender import syns_within
from .sending.slots import Endpoint
from .verdict.findings import FindingGroup

MAX_DOORS, SECONDS, RATE = 64, 3.0, 10.0
_MAX_SENDS = 6
_NO_REPLY = ("silent", "untested")


def _spread_over(group: FindingGroup) -> Iterator[Endpoint]:
    link, protocol, ports = group.seen.address, group.seen.protocol, group.ports
    width = max(1, ports.size)
    count = group.addresses.size * width
    if not (link and protocol):
        return
    for position in range(0, count, math.ceil(count / MAX_DOORS)):
        address = link._replace(value=group.addresses.nth(position // width))
        port = ports.nth(position % width) if ports else None
        yield Endpoint(address, protocol, port, group.seen.egress)


class OpenDoors:
    """What the checks of one wait have seen open, or could not tell from open."""

    def __init__(self) -> None:
        self._by_finding: dict[tuple[Rule, Observation], dict[Endpoint, None]] = {}
        self.has_indirect = False
        """Something leaked by a proxy, a resolver or another way that a direct probe cannot try."""

    def __bool__(self) -> bool:
        return bool(self._by_finding)

    def add(self, rule: Rule, groups: Iterable[FindingGroup]) -> None:
        for group in groups if rule.kind != "allow" else ():
            seen, verdict = group.seen, group.finding.verdict
            is_direct = rule.kind == "deny" and group.addresses and seen.outcome and not seen.via
            if is_direct and verdict != "pass" and group.finding.evidence not in _NO_REPLY:
                known = self._by_finding.setdefault((rule, seen), {})
                if len(known) < MAX_DOORS:
                    known.update(dict.fromkeys(_spread_over(group)))
            elif verdict == "fail":
                self.has_indirect = True

    def chosen(self) -> Iterator[tuple[Rule, Observation, Endpoint]]:
        """Each finding gets one before any gets two."""
        lists = [[(*key, door) for door in doors] for key, doors in self._by_finding.items()]
        in_turn = (each for row in itertools.zip_longest(*lists) for each in row if each)
        return itertools.islice(in_turn, MAX_DOORS)


def _block(seen: Observation, endpoint: Endpoint) -> ProbeBlock:
    target = Target.at(endpoint.address)._replace(text=seen.target, name=seen.name)
    return single(target, one_method(endpoint.protocol, endpoint.port), endpoint.address)


def _door(seen: Observation) -> tuple[object, ...]:
    return seen.target, seen.address, seen.protocol, seen.port, seen.egress


class Recheck:
    """Probes those doors alone and gently, after a pause in which limiters refill."""

    def __init__(self, plan: CheckPlan, doors: OpenDoors) -> None:
        rate = min(plan.policy.rate or RATE, RATE)
        self._probes = DirectProbes((), plan.policy.timeout, plan.context, rate)
        self._decoy_test = DecoyTest(plan.decoys, self._probes)
        self._blocks: dict[Rule, dict[ProbeBlock, None]] = {}
        self._slots = Intervals()
        for rule, seen, endpoint in doors.chosen():
            block, (address, _, _, egress) = _block(seen, endpoint), endpoint
            # Taking an interface or an address away is one way to shut a door.
            if egress and egress not in self._probes.paths.other_ways(address, block.values):
                continue
            if address.zone and not self._probes.paths.has_link(address):
                continue
            self._blocks.setdefault(rule, {})[block] = None
            self._slots |= self._probes.add([block], egress)

    def run(self, timeout: float) -> None:
        probes, slots = self._probes, self._slots
        if not slots:
            return
        sends = min(max(ROUNDS, math.ceil(SECONDS * RATE / slots.size)), _MAX_SENDS)
        rate = slots.size * sends / SECONDS
        with probes.probing(slots):
            probes.sender.pause(REFILL_PAUSE)
            for turn in range(sends):
                if pieces := probes.slots.in_order(probes.open_among(slots), turn == 0):
                    probes.sender.pause(1 / min(rate, RATE) if turn else 0)
                    probes.sender.send(pieces, timeout, rate, {}, syns_within(timeout))
        blocks = (block for each in self._blocks.values() for block in each)
        self._decoy_test.run(seen for b in blocks for seen in probes.observe(b, only_answers=True))

    def amend(self, scope: Scope, earlier: Iterable[Observation]) -> Iterator[Observation]:
        """What was seen of a rule, with the doors as they are now."""
        blocks = self._blocks.get(scope.rule, ())
        now = [seen for b in blocks for seen in self._decoy_test.verify(self._probes.observe(b))]
        doors = set(map(_door, now))
        yield from (seen for seen in earlier if seen.via or _door(seen) not in doors)
        # The check itself has judged whether a ping may be passed over.
        yield from (seen._replace(is_sole_method=False) for seen in now)
