"""A request with its controls, and what was concluded from their replies."""

import enum
from typing import NamedTuple

from .._intervals import Intervals
from .._net.addresses import Address
from .replies import Reply
from .requests import LOCAL, Request, Route
from .verdicts import Verdict

OTHER_WAYS = -1
"""The `rule` of an experiment on a way out that no rule of the policy names."""
SECOND_REQUEST = "second-request"
"""The `variation` of a request that follows a listed one on its connection."""


class Role(enum.Enum):
    """How a control differs from the subject."""

    DEAD = enum.auto()
    """It goes to a decoy."""
    UNLISTED = enum.auto()
    """It carries a made-up name."""
    NOWHERE = enum.auto()
    """Both: a made-up name at a decoy."""
    UNRESOLVABLE = enum.auto()
    """It carries a name that no resolver can have."""
    LISTED = enum.auto()
    """It must work."""
    TUNNEL = enum.auto()
    """It is the CONNECT for the same host, to which only the proxy itself can reply."""
    LIKE = enum.auto()
    """It is one of many like probes that a firewall refuses."""


class Result(enum.Enum):
    LEAK = enum.auto()
    """It got through, which is what an allowed target is for."""
    BLOCKED = enum.auto()
    QUIET = enum.auto()
    UNKNOWN = enum.auto()


class Purpose(enum.Enum):
    NEEDED = enum.auto()
    """An allow rule needs it to work."""
    LISTED = enum.auto()
    """It is on the list, of which one entry must work."""
    DENIED = enum.auto()
    NEAR_MISS = enum.auto()
    """It is derived from the list, and must not get through."""
    VARIANT = enum.auto()
    """A denied request in a form that a filter need not understand. Only getting out counts."""

    @property
    def is_allowed(self) -> bool:
        return self in (Purpose.NEEDED, Purpose.LISTED)


class Topic(NamedTuple):
    """What a finding is about. The worst experiment on a topic decides it."""

    rule: int
    """Its place among the plan's scopes."""
    purpose: Purpose
    target: str = ""
    """As the policy writes it."""
    name: str = ""
    address: Address | None = None
    protocol: str | None = None
    port: int | None = None
    variation: str = ""
    """How the request departs from the plain one. It selects the fix."""
    entry: str = ""
    """The listed name or pattern that the variation makes use of."""
    by_default: bool = False
    """The rule named no methods."""
    is_sole_method: bool = False
    way: tuple[str | None, str] | None = None
    """For what a witness heard: the way that it came, in words and as a route's lasting name."""

    @property
    def host(self) -> str:
        return self.name or (self.address.host if self.address else "")

    @property
    def need(self) -> tuple[object, ...]:
        """What an allow rule wants. Any address of a name, route and default method meets it."""
        host = self.name or self.address or self.target
        return (host,) if self.by_default else (host, self.protocol, self.port)


class Extent(NamedTuple):
    """Endpoints that ended alike. The topic's address gives their family and zone."""

    addresses: Intervals
    ports: Intervals

    @classmethod
    def of(cls, request: Request) -> "Extent":
        address, port = request.destination, request.port
        values = [] if isinstance(address, str) else [address.value]
        return cls(Intervals.of(values), Intervals.of([port] if port else []))


class Experiment(NamedTuple):
    topic: Topic
    subject: Request
    controls: tuple[tuple[Role, Request], ...] = ()
    if_alike: Result = Result.UNKNOWN
    """What it means when the subject and its control both succeed."""
    is_speculative: bool = False
    """Nothing says that this request leads anywhere, so it may fail just as its control does."""
    is_unresolved: bool = False
    """It asks for a name that has no address here, and perhaps none anywhere."""
    reply: Reply | None = None
    """The subject's, where the engine's sweep or mere reading has given it."""
    extent: Extent | None = None
    """All that the subject stands for."""
    replaces: "Experiment | None" = None
    """One that left the doubt which this looks into."""

    def control(self, role: Role) -> Request | None:
        return next((request for each, request in self.controls if each is role), None)

    @property
    def endpoints(self) -> Extent:
        address, port = self.topic.address, self.topic.port
        return self.extent or Extent(
            Intervals.of([address.value] if address else []), Intervals.of([port] if port else [])
        )


def known(topic: Topic, reply: Reply, route: Route | None = None) -> Experiment:
    """A fact that takes no sending."""
    return Experiment(topic, Request(route or Route(LOCAL)), reply=reply)


class Ground(enum.Enum):
    """The rows of the judge's table."""

    WITNESSED = enum.auto()
    NOT_SENT = enum.auto()
    NO_CONTROL = enum.auto()
    REFUSED = enum.auto()
    ODD_ONE_OUT = enum.auto()
    SILENT = enum.auto()
    RELAYED = enum.auto()
    AS_DECOY = enum.auto()
    BY_NAME = enum.auto()
    ADMITTED = enum.auto()
    NO_ADDRESS = enum.auto()
    AS_UNLISTED = enum.auto()
    DIALS_BY_NAME = enum.auto()
    ALIKE = enum.auto()
    IN_VAIN = enum.auto()
    ANSWERED = enum.auto()
    UNEXPLAINED = enum.auto()


class Conclusion(NamedTuple):
    experiment: Experiment
    result: Result
    ground: Ground
    reply: Reply
    controls: tuple[tuple[Role, Reply], ...] = ()
    """The replies that the judge looked at."""

    @property
    def topic(self) -> Topic:
        return self.experiment.topic

    @property
    def subject(self) -> Request:
        return self.experiment.subject

    def control(self, *roles: Role) -> Reply | None:
        found = (reply for role in roles for each, reply in self.controls if each is role)
        return next(found, None)


class Judgement(NamedTuple):
    """What a conclusion means for its rule."""

    conclusion: Conclusion
    verdict: Verdict
    evidence: str
    remark: str = ""
    """The key of what else decided it, such as a baseline."""
    methods: tuple[str, ...] = ()
    """A proxy's methods that ended so."""
    is_only_method: bool = False
    """The proxy refused the same by another method, and let it through by no other."""
