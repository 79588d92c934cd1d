"""All that a run of `verify` has learnt, and what that covers. No I/O."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ..._evidence.experiments import Conclusion
from ..._intervals import Intervals
from ..._net.addresses import Address
from ..._policy.port_sets import ALL_PORTS, COMMON_PORTS
from ..._policy.rules import Methods, Policy
from ..._report.model import Report
from ..inside.routes import RouteKind
from ..permitted import united
from ..places import Misplaced
from ..tokens import TCP, UDP
from ..witnesses import Witnesses
from .hearing import Hearing
from .remote import Witness
from .session import Session


@dataclass
class Outcome:
    """It holds however far the run got."""

    policy: Policy
    witnesses: Witnesses
    is_strict: bool = False
    witness: Witness | None = None
    hearing: Hearing | None = None
    session: Session | None = None
    ended: float = 0.0
    """When the session last answered."""
    inside: Report | None = None
    failures: list[str] = field(default_factory=list)
    misplaced: Misplaced | None = None
    is_interrupted: bool = False

    @property
    def finished(self) -> Session | None:
        return self.session if self.session and self.session.stage == "done" else None

    def covered(self, address: Address, protocol: str) -> Intervals:
        """The ports that were probed, and on which a probe would have been heard as ours."""
        if not (self.hearing and (session := self.finished)):
            return Intervals()
        probed = ALL_PORTS if protocol in session.swept[address] else COMMON_PORTS[protocol]
        doubtful = session.doubtful[address] if protocol == "tcp" else Intervals()
        return (probed & self.hearing.ports[address][protocol]) - doubtful

    def swept_to(self, address: Address) -> Methods:
        """What the sandbox's own sockets got to it."""
        if not self.session:
            return Methods()
        tcp, udp = (self.session.arrivals.ports(address, p, RouteKind.SWEEP) for p in (TCP, UDP))
        return Methods(tcp=tcp, udp=udp)

    def arrived(self) -> Iterator[Conclusion]:
        if session := self.session:
            yield from session.arrivals.conclusions()
            swept = united(map(self.swept_to, self.witnesses.addresses))
            yield from session.visits.conclusions(swept) if session.visits else ()
