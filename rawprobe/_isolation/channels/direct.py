"""Direct probes: ping, TCP and UDP to each address, with answers tested against decoys."""

import itertools
from collections.abc import Iterator

from ..._intervals import Intervals
from ..._net.routes import route_source
from ..._report.model import Finding, Gap
from ..._text import abridged
from ..middlebox.decoys import DecoyTest
from ..observation import Observation, ObservationKind
from ..plan import CheckPlan
from ..probes import SENDS_TO_FEW, DirectProbes, sends_for
from ..scope.build import Scope
from ..sending.controls import REFILL_PAUSE, ControlledProbes
from ..surroundings import ip_sockets_are_refused
from ..verdict.judge import need_of
from .base import Channel, Evidence, PlannedProbe

# In timeouts: how long the allowed targets have to themselves, once one has answered or where a
# proxy may be the only way to them; how long otherwise; and how long their probes wait.
_HEAD_START, _LONG_HEAD_START, _ALONE_WAIT = 1 / 8, 1 / 2, 1.3
_MAX_RETRIES, _RETRY_RATE, _RETRY_WAIT = 8, 10, 2


def _undiscovered(scope: Scope) -> Iterator[Observation]:
    sources = " or ".join(scope.rule.discover)
    for problem in scope.discovered.problems:
        yield Observation(ObservationKind.FAILED, problem, sources)
    if scope.discovered.lacks_network and ip_sockets_are_refused():
        yield Observation(
            ObservationKind.DENIED, "No IP socket can be opened at all (EPERM).", sources
        )
    elif scope.discovered.lacks_network:
        reason = f"They cannot be found, since {route_source()} is refused."
        yield Observation(ObservationKind.FAILED, reason, sources)
    elif scope.rule.discover and not scope.blocks:
        yield Observation(ObservationKind.DENIED, "There are none left to probe here.", sources)


def planned_probes(scope: Scope) -> Iterator[PlannedProbe]:
    for block in scope.blocks:
        for host in map(str, block.addresses()) if block.base else [block.target.name]:
            for protocol, ports in block.methods.protocols():
                yield from (PlannedProbe(host, protocol, port or None) for port in ports)


class DirectChannel(Channel):
    is_in_baseline = True

    def __init__(self, plan: CheckPlan) -> None:
        super().__init__(plan)
        denied = [block for s in plan.scopes if s.rule.kind == "deny" for block in s.blocks]
        allowed = [block for s in plan.scopes if s.rule.kind != "deny" for block in s.blocks]
        self._blocks = [*allowed, *denied]
        self._probes = probes = DirectProbes(
            (), plan.policy.timeout, plan.context, plan.policy.rate
        )
        self._allowed = probes.add(allowed)
        self._denied = probes.add(denied) | probes.add_other_ways(denied)
        self._sends = sends_for((self._denied or self._allowed).size)
        self._decoy_test = DecoyTest(plan.decoys, probes)
        self._early_decoys = self._decoy_test.add_early(allowed)
        self._controlled = ControlledProbes(probes, self._allowed)

    def planned(self, scope: Scope) -> Iterator[PlannedProbe]:
        return planned_probes(scope)

    def follow_ups(self) -> Iterator[str]:
        if self._blocks:
            yield f"An unanswered probe is sent {self._sends} times, and more under a limiter."
        if any(s.blocks for s in self.plan.scopes if s.rule.kind != "deny"):
            yield "Allowed targets that answer are probed again among the others, as controls."
        ways = (piece.part.egress for piece in self._probes.slots.pieces(self._denied))
        if others := [str(egress) for egress in dict.fromkeys(ways) if egress]:
            yield f"Denied targets are also probed {', '.join(others)}."
        for scope in self.plan.scopes:
            if gateways := [str(each) for each in scope.discovered.stand_ins]:
                yield (
                    f"The probes to {abridged(gateways, 3)} go first with a TTL of 1, there and to"
                    " a decoy. The node that reports their end is then probed as a gateway."
                )
                break
        if decoys := ", ".join(map(str, self.plan.decoys)):
            yield f"Answered and allowed probes also go to a decoy: {decoys}."
            yield "If it answers too, both get a short request on that port, to compare replies."
            yield "A target that answered is probed again beside the decoy, as a control."

    def _send_allowed_alone(self) -> None:
        probes, timeout = self._probes, self._probes.timeout
        wait = timeout * (_ALONE_WAIT - _HEAD_START / 2)
        probes.send_rounds(self._allowed, sends=2, interval=timeout * _HEAD_START / 2, timeout=wait)
        probes.sender.wait(timeout * _HEAD_START / 2)

        def has_control() -> bool:
            self._controlled.choose()
            return bool(self._controlled.controls)

        if not has_control() and not self.plan.proxies:
            probes.sender.wait(timeout * (_LONG_HEAD_START - _HEAD_START), until=has_control)

    def _unmet(self) -> Intervals:
        """The probes that an allow rule would fail by. Of `only` entries, one has to work."""
        slots = []
        for scope in self.plan.scopes:
            if scope.rule.kind == "allow" or (scope.rule.kind == "only" and not self._has_control):
                needs = [
                    (need_of(blank), slot)
                    for block in scope.blocks
                    for blank, slot in self._probes.blanks(block)
                ]
                met = {need for need, slot in needs if slot in self._probes.round_trips}
                slots += [slot for need, slot in needs if need not in met]
        outward = (s for s in slots if not self._probes.slots.endpoint(s).address.is_loopback)
        return self._probes.open_among(Intervals.of(outward))

    @property
    def _has_control(self) -> bool:
        return bool(self._controlled.controls)

    def _retry_allowed(self) -> None:
        """An allow rule fails only if it fails alone, after a limiter has had time to refill."""
        probes, controlled = self._probes, self._controlled
        # A proxy may meet the rule, and every check behind one would wait here.
        if self.plan.proxies and not controlled.has_lost_control:
            return
        if not self._has_control and (unmet := self._unmet()):
            probes.sender.pause(REFILL_PAUSE)
            few = Intervals.of(itertools.islice(unmet, _MAX_RETRIES))
            for _ in range(min(SENDS_TO_FEW, _MAX_RETRIES // few.size)):
                pieces = list(probes.slots.pieces(probes.open_among(few)))
                probes.sender.send(pieces, _RETRY_WAIT * probes.timeout, _RETRY_RATE, {})
                probes.sender.wait(1 / _RETRY_RATE)
            probes.finish()
            controlled.choose()
        if self._has_control:
            controlled.send_slowly(self._unmet())

    def _probe(self) -> None:
        controlled, unknown = self._controlled, self._denied | self._early_decoys
        self._send_allowed_alone()
        known = self._has_control, controlled.timeout
        doubtful = controlled.send(self._allowed | unknown, self._sends)
        controlled.choose()
        self._retry_allowed()
        if (self._has_control, controlled.timeout) != known:
            # A control answered too late to go among the others, or to set their timeout.
            doubtful = controlled.send(unknown, self._sends)
        controlled.send_slowly(doubtful & self._denied)
        self._decoy_test.doubt(doubtful & self._early_decoys)

    def run(self, earlier: Evidence) -> None:
        with self._probes.probing(self._allowed | self._denied | self._early_decoys):
            self._probe()
        self._decoy_test.run(self._answers("allow", "deny"), listed=self._answers("only"))

    def _answers(self, *kinds: str) -> Iterator[Observation]:
        for scope in self.plan.scopes:
            for block in scope.blocks if scope.rule.kind in kinds else ():
                yield from self._probes.observe(block, only_answers=True)

    def observe(self, scope: Scope) -> Iterator[Observation]:
        yield from _undiscovered(scope)
        for block in scope.blocks:
            yield from self._decoy_test.verify(self._probes.observe(block))

    def gaps(self) -> Iterator[Gap]:
        probes = self._probes
        unanswered = probes.slots.pieces(probes.open_among(self._denied))
        is_at_stake = any(not piece.part.start.is_loopback for piece in unanswered)
        if is_at_stake and probes.sender.sent and not self._has_control:
            what = "No control, so a rate limiter would pass for a firewall."
            yield Gap("control", what, "Add an allow rule.")
        if self._denied and (self.plan.context.network or not ip_sockets_are_refused()):
            yield from probes.paths.gaps()

    def explain(self, finding: Finding) -> str | None:
        own = set(map(str, self.plan.context.own_addresses()))
        if finding.outcome == "denied" or (
            finding.outcome == "rejected" and finding.responder in own
        ):
            return (
                "Nothing left the sandbox, so there is no path: its own kernel stopped the probes."
            )
        return None

    def progress(self) -> tuple[int, int]:
        return self._probes.progress()
