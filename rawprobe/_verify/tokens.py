"""What tells a run's probes from strangers' packets, and one route's from another's."""

import os
import random

TOKEN_IN_DRY_RUN = "TOKEN"
SWEEP_ROUTE = 0
"""The witness keeps a bit for each UDP port of this route, and a list for all others."""
MAX_ROUTES = 10_000

ICMP, TCP, UDP = 1, 6, 17
IP_PROTOCOLS = {
    4: "IP in IP",
    33: "DCCP",
    41: "IPv6 in IP",
    47: "GRE",
    50: "ESP",
    51: "AH",
    97: "EtherIP",
    115: "L2TP",
    132: "SCTP",
    136: "UDP-Lite",
    253: "experimental",
}
"""Those besides TCP, UDP and ICMP that can carry a tunnel."""

# Below any real link's, so that no router clamps it, and without the sizes that stacks offer.
_MARKS = [size for size in range(600, 1200) if size != 1024]


def new_token() -> str:
    return os.urandom(8).hex()


def tag(token: str, route: int) -> str:
    """What a probe carries. It is also one label of a name."""
    return f"{token}-{route:04}"


def new_mark(other_than: int = 0) -> int:
    """A maximum segment size, which stands in for the token in a SYN."""
    return random.SystemRandom().choice([size for size in _MARKS if size != other_than])
