"""sandbox -- r1 -- r2 -- r3 -- far, in both families."""

import itertools
from typing import NamedTuple

from lab import FAR4, FAR6

PROTOCOLS = ("icmp", "udp", "tcp")
BRIEF, AMPLE = 0.2, 10.0


def ends(number):
    """The addresses of a link: on the sandbox's side, and on the far side."""
    return [(f"198.51.100.{4 * number + end}", f"2001:db8:{number + 1:x}::{end}") for end in (1, 2)]


class Way(NamedTuple):
    version: int
    far: str
    routers: list[str]

    @property
    def hops(self):
        return [*self.routers, self.far]


V4 = Way(4, FAR4, [ends(number)[1][0] for number in range(3)])
V6 = Way(6, FAR6, [ends(number)[1][1] for number in range(3)])


def join(lab, near, far, number):
    prefixed = [[f"{v4}/30", f"{v6}/64"] for v4, v6 in ends(number)]
    lab.link(near, far, *prefixed)


def route(host, prefixes, *links, end):
    """Routes an IPv4 and an IPv6 prefix through the addresses at one end of these links."""
    for family, prefix in enumerate(prefixes):
        hops = " ".join(f"nexthop via {ends(number)[end][family]}" for number in links)
        host.ip(f"route add {prefix} {hops}")


OUTWARD = (f"{FAR4}/32", f"{FAR6}/128")
HOMEWARD = ("198.51.100.0/24", "2001:db8::/32")


def settle_far(host):
    host.ip(f"address add {FAR4}/32 dev lo", f"address add {FAR6}/128 dev lo")


class Chain:
    def __init__(self, lab, *, ping_sockets=True):
        self.sandbox = lab.host("sandbox", ping_sockets=ping_sockets)
        self.routers = [lab.host(f"r{number}") for number in (1, 2, 3)]
        self.far = lab.host("far")
        hosts = [self.sandbox, *self.routers, self.far]
        for router in self.routers:
            router.forward()
        for number, (near, far) in enumerate(itertools.pairwise(hosts)):
            join(lab, near, far, number)
            route(near, OUTWARD, number, end=1)
            route(far, HOMEWARD, number, end=0)
        route(self.sandbox, HOMEWARD, 0, end=1)
        settle_far(self.far)


def addresses(trace):
    return [hop.address for hop in trace.hops]
