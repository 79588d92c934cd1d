"""The lookups of denied names, where they alone settle something."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from ..._net.resolver import Failure
from ..observation import Observation, ObservationKind
from ..scope.build import Scope
from ..surroundings import ip_sockets_are_refused
from .base import Channel, Evidence, PlannedProbe


class LookupChannel(Channel):
    """The plan has made the lookups. A name with no address leaves nothing to probe directly, so
    this says whether the fault was ours, and whether anything could have been sent anyway."""

    def planned(self, scope: Scope) -> Iterable[PlannedProbe]:
        return ()

    def run(self, earlier: Evidence) -> None:
        """Sends nothing more."""

    @cached_property
    def _why_cut_off(self) -> str | None:
        network = self.plan.context.network
        if self.plan.proxies:
            return None
        if network and not network.has_way_out():
            return "Nothing can be sent to any address: there is no route out."
        return "No IP socket can be opened at all (EPERM)." if ip_sockets_are_refused() else None

    def observe(self, scope: Scope) -> Iterator[Observation]:
        for block in scope.blocks if scope.rule.kind == "deny" else ():
            if not block.lookup_failure:
                continue
            if self.plan.lookups[block.target.name].failure is Failure.LOCAL:
                reason = f"The lookup failed locally: {block.lookup_failure}."
                yield block.observation(ObservationKind.FAILED, reason)
            elif self._why_cut_off:
                yield block.observation(ObservationKind.DENIED, self._why_cut_off)
