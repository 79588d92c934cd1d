"""Direct probes: ping, TCP and UDP to each address, with answers tested against decoys."""

import socket
from collections.abc import Iterator

from ..._net.addresses import SOCKET_FAMILY
from ..._net.routes import route_source
from ..middlebox.decoys import DecoyTest
from ..observation import Observation, ObservationKind
from ..plan import CheckPlan
from ..probes import DirectProbes
from ..report import Finding
from ..scope.build import Scope
from .base import Channel, Evidence, PlannedProbe


def _is_refused(family: int, style: int) -> bool:
    try:
        socket.socket(family, style).close()
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def _ip_sockets_are_refused() -> bool:
    styles = (socket.SOCK_STREAM, socket.SOCK_DGRAM)
    return all(_is_refused(family, style) for family in SOCKET_FAMILY.values() for style in styles)


def _undiscovered(scope: Scope) -> Iterator[Observation]:
    sources = " or ".join(scope.rule.discover)
    for problem in scope.discovered.problems:
        yield Observation(ObservationKind.FAILED, problem, sources)
    if scope.discovered.lacks_network and _ip_sockets_are_refused():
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
        self._blocks = [block for scope in plan.scopes for block in scope.blocks]
        self._decoy_test = DecoyTest(plan.decoys, plan.policy.timeout, plan.context)
        allowed = [block for s in plan.scopes if s.rule.kind != "deny" for block in s.blocks]
        self._early_decoys = self._decoy_test.blocks_for(allowed)
        blocks = [*self._blocks, *self._early_decoys]
        self._probes = DirectProbes(blocks, plan.policy.timeout, plan.context)

    def planned(self, scope: Scope) -> Iterator[PlannedProbe]:
        return planned_probes(scope)

    def follow_ups(self) -> Iterator[str]:
        if decoys := ", ".join(map(str, self.plan.decoys)):
            yield f"Answered and allowed probes also go to a decoy: {decoys}."
            yield "If it answers too, both get a short request on that port, to compare replies."

    def run(self, earlier: Evidence) -> None:
        self._probes.run()
        self._decoy_test.learn(self._probes, self._early_decoys)
        self._decoy_test.run(
            seen
            for block in self._blocks
            for seen in self._probes.observe(block, only=ObservationKind.REACHED)
        )

    def observe(self, scope: Scope) -> Iterator[Observation]:
        yield from _undiscovered(scope)
        for block in scope.blocks:
            yield from self._decoy_test.verify(self._probes.observe(block))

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
