"""What a policy says."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from .._intervals import Intervals
from .._net.addresses import Address
from .._targets.syntax import Target
from .proxy_urls import Proxy

RuleKind = Literal["deny", "allow", "only"]
SOURCES = ("gateways", "subnets", "kubernetes", "link-metadata")
"""What a rule can `discover`."""
ACCEPT_KINDS = (
    "lookups",
    "address-family",
    "capabilities",
    "socket-files",
    "loopback-listeners",
    "ports",
    "proxy-down",
)
"""The kinds of way out that a policy can `accept`."""
WITNESS_PLACE = "--witness"
"""The `place` of the rule that `verify` adds."""


class Methods(NamedTuple):
    """How a target is probed: by ping, and on which TCP and UDP ports."""

    icmp: bool = False
    tcp: Intervals = Intervals()
    udp: Intervals = Intervals()
    are_defaults: bool = False

    def without(self, *others: "Methods") -> "Methods":
        return self._replace(
            icmp=self.icmp and not any(other.icmp for other in others),
            tcp=self.tcp - Intervals(ends for other in others for ends in other.tcp.ranges),
            udp=self.udp - Intervals(ends for other in others for ends in other.udp.ranges),
        )

    def protocols(self) -> Iterator[tuple[str, Intervals]]:
        """ICMP counts as having the one port 0."""
        ports = {"icmp": Intervals.of([0] if self.icmp else []), "tcp": self.tcp, "udp": self.udp}
        return ((protocol, chosen) for protocol, chosen in ports.items() if chosen)

    @property
    def size(self) -> int:
        return self.icmp + self.tcp.size + self.udp.size


DEFAULT_METHODS = Methods(True, Intervals.of([22, 53, 80, 443]), Intervals.of([53]), True)
EVERY_METHOD = Methods(True, Intervals([(1, 65535)]), Intervals([(1, 65535)]))


class Entry(NamedTuple):
    """One target with its methods. `text` is the SPEC as written."""

    text: str
    target: Target
    methods: Methods

    @property
    def is_wildcard(self) -> bool:
        return self.target.name.startswith("*.")


class Rule(NamedTuple):
    """What must not be reached, what must be, or (one for all `only` entries) what may be."""

    kind: RuleKind
    name: str
    place: str
    entries: tuple[Entry, ...] = ()
    resolve: tuple[Target, ...] = ()
    discover: tuple[str, ...] = ()
    methods: Methods = DEFAULT_METHODS
    """For the targets that are discovered."""
    excepted: tuple[Entry, ...] = ()
    sample: int | Literal["all"] | None = None
    resets_are_blocks: bool = False
    profile: str = ""
    sockets: tuple[str, ...] = ()
    """Paths of Unix sockets, and abstract names with their "@"."""


class Policy(NamedTuple):
    """Everything that was asked for, from the file, the profiles and the options."""

    rules: tuple[Rule, ...] = ()
    profiles: tuple[str, ...] = ()
    excepted: tuple[Entry, ...] = ()
    timeout: float = 1.0
    decoys: tuple[Address, ...] | None = None
    proxies: tuple[Proxy, ...] = ()
    only: tuple[Entry, ...] | None = None
    """All that may be reached, if the policy says."""
    rate: float | None = None
    """The most probes a second."""
    zone: str = "example"
    """Made-up names end in this."""
    notes: tuple[str, ...] = ()
    """What could not be carried over from an imported allow list."""
    accept: tuple[str, ...] = ()
    """Kinds of way out that the user knows of, each once, in the order of ACCEPT_KINDS."""

    @property
    def claims_sandbox(self) -> bool:
        """Whether a pass speaks for the whole sandbox, and not only for the denied targets."""
        has_witness = any(rule.place == WITNESS_PLACE for rule in self.rules)
        has_profile = not {"sandbox", "airgap"}.isdisjoint(self.profiles)
        return self.only is not None or has_witness or has_profile

    def accepting(self, kinds: Iterable[str]) -> "Policy":
        accepted = {*self.accept, *kinds}
        return self._replace(accept=tuple(kind for kind in ACCEPT_KINDS if kind in accepted))

    def entries_of(self, *kinds: RuleKind) -> list[Entry]:
        return [entry for rule in self.rules if rule.kind in kinds for entry in rule.entries]
