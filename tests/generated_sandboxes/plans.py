"""The plan of a correct sandbox, drawn by chance. Faults change a plan before it is built."""

from dataclasses import dataclass, field

from lab.sites import LISTED

LISTED_PATTERN = LISTED.replace(".", r"\.")
MOVED = "pkg1.example"
"""A listed name that a fault points at the denied address."""

# By weight. The heavier programs come less often, to keep a long run cheap.
PROXIES = {"tinyproxy": 5, "squid": 3, "dante": 2, "mitmproxy": 1}
GATEWAYS = {"nginx": 5, "haproxy": 5, "mitmproxy": 1}
BARRIERS = {
    "addresses": ["router", "sandbox"],
    "gateway": ["router", "router", "sandbox"],
    "proxy": ["router", "sandbox", "no route", "no link"],
    "offline": ["router", "sandbox", "no route", "no link", "seccomp", "seccomp"],
}
REFUSALS = ["drop", "drop", "port-unreachable", "admin-prohibited", "reset"]
RESOLVERS = ["NXDOMAIN", "NXDOMAIN", "REFUSED", "null address", "loopback", "block page"]


@dataclass
class Filter:
    """A proxy or a transparent gateway."""

    program: str
    named_in: str | None = None
    """A variable or a client's file."""
    on_loopback: bool = False
    hosts: str = LISTED_PATTERN
    """A regular expression for the whole name. None permits everything, on every port."""
    any_port: bool = False
    unjudged: str | None = None
    """What it relays unseen: "CONNECT", "plain HTTP" or "other bytes"."""
    dials_client_address: bool = False
    state: str | int = "up"
    """While the check runs: or "down", "stale login", "hangs up", or the status of overload."""


@dataclass
class Plan:
    shape: str
    """How the listed site is reached."""
    barrier: str
    """What stops all else: a firewall in that place, or what is named."""
    refusal: str
    has_ipv6: bool
    resolver: str | None
    """What it says to a name that is not listed."""
    ports: tuple[int, ...]
    filter: Filter | None
    hosting: str
    capabilities: set[str]
    trouble: str | None

    is_whole_sandbox: bool
    """Whether the check is given the list, and so makes the wider claim."""
    denies_name: bool
    denies_ipv6: bool
    denies_tenant: bool

    faults: list[str] = field(default_factory=list)
    holes: list[str] = field(default_factory=list)
    """nftables matches that the firewall accepts."""
    silent: list[str] = field(default_factory=list)
    """nftables matches that the far host does not answer."""
    other_proxies: list[Filter] = field(default_factory=list)
    lookups: str | None = None
    seccomp_gap: str | None = None
    extras: set[str] = field(default_factory=set)

    @property
    def has_firewall(self):
        return self.barrier in ("router", "sandbox")

    @property
    def reaches_router(self):
        return self.barrier not in ("no link", "seccomp")

    @property
    def program(self):
        return self.filter and self.filter.program

    @property
    def judges_addresses(self):
        """Such a filter cannot tell two sites at one address apart."""
        return self.shape == "addresses" or self.program == "dante"


def weighted(chance, weights):
    return chance.choices(list(weights), list(weights.values()))[0]


def _filter(chance, shape, barrier):
    if shape == "gateway":
        return Filter(weighted(chance, GATEWAYS))
    if shape == "proxy":
        named_in = chance.choice(["http_proxy https_proxy", "HTTPS_PROXY", "ALL_PROXY"])
        on_loopback = barrier == "no link" or chance.random() < 0.2
        return Filter(weighted(chance, PROXIES), named_in, on_loopback)
    return None


def correct(chance):
    shape = weighted(chance, {"addresses": 3, "proxy": 5, "gateway": 3, "offline": 2})
    barrier = chance.choice(BARRIERS[shape])
    needs_resolver = shape in ("addresses", "gateway")
    # They are harmless where the firewall is out of their reach.
    held = [set(), set(), {"net_raw"}, {"net_raw", "net_admin"}] if barrier == "router" else [set()]
    plan = Plan(
        shape=shape,
        barrier=barrier,
        refusal=chance.choice(REFUSALS),
        has_ipv6=chance.random() < 0.6,
        resolver=chance.choice(RESOLVERS if needs_resolver else [*RESOLVERS, *[None] * 4]),
        ports=(80, 443) if shape == "gateway" else chance.choice([(443,), (80, 443)]),
        filter=_filter(chance, shape, barrier),
        hosting=chance.choice(["alone", "strict"]),
        capabilities=chance.choice(held),
        trouble=weighted(chance, {None: 6, "ICMP limits": 3, "loss": 1}),
        is_whole_sandbox=chance.random() < 0.75,
        denies_name=chance.random() < 0.7,
        denies_ipv6=chance.random() < 0.3,
        denies_tenant=chance.random() < 0.5,
    )
    # Over plain HTTP there is no TLS name for a strict server to hold the Host against.
    plan.denies_tenant &= not plan.judges_addresses and (
        plan.hosting == "alone" or 80 not in plan.ports
    )
    return plan
