"""Hosts joined by links, and the standard network that most tests start from."""

import contextlib
import itertools
import time

from . import seal
from .host import Host

SANDBOX4, SANDBOX6 = "192.0.2.2", "2001:db8:a::2"
ROUTER4, ROUTER6 = "192.0.2.1", "2001:db8:a::1"
FAR4, FAR6, FAR_RANGE = "198.18.0.9", "2001:db8:f::9", "198.18.0.0/15"
DECOYS4, DECOYS6 = "203.0.113.0/24", "2001:db8:dec0::/48"


class Lab(contextlib.ExitStack):
    """Owns the hosts of one test. Leaving it ends them, with their servers and processes."""

    def __init__(self):
        super().__init__()
        # The kernel takes up to a second to bring up a veth whose ends have the same index.
        self._indexes = itertools.count(100)

    def host(self, name, *, ping_sockets=True):
        host = Host(name, ping_sockets=ping_sockets)
        self.callback(host.close)
        return host

    def link(self, a, b, a_addresses=(), b_addresses=()):
        """Joins two hosts, and returns the names of the two ends: each host's next free ethN."""
        ends = []
        for host in (a, b):
            ends.append(f"eth{len(host.interfaces)}")
            host.interfaces.append(ends[-1])
        a.ip(
            f"link add {ends[0]} index {next(self._indexes)} type veth "
            f"peer name {ends[1]} index {next(self._indexes)} netns {b.namespace_path}",
            f"link set {ends[0]} up",
        )
        _bring_up(b, ends[1], b_addresses)
        _bring_up(a, ends[0], a_addresses)
        return tuple(ends)

    def resolver(self, *nameservers, options=None):
        """Sets /etc/resolv.conf, which all hosts share, until the test ends."""
        lines = [f"nameserver {address}\n" for address in nameservers]
        self.callback(seal.RESOLVER_FILE.write_text, seal.DEFAULT_RESOLVER)
        seal.RESOLVER_FILE.write_text("".join(lines) + (f"options {options}\n" if options else ""))


def _bring_up(host, interface, addresses):
    show = f"address show dev {interface}"
    additions = [f"address add {address} dev {interface}" for address in addresses]
    state = host.ip(f"link set {interface} up", *additions, show)
    deadline = time.monotonic() + 10
    while "state UP" not in state or "fe80::" not in state or "tentative" in state:
        if time.monotonic() > deadline:
            raise TimeoutError(f"{interface} on {host.name} did not come up:\n{state}")
        state = host.ip(show)


class Network:
    """sandbox -- router -- far, with the decoy ranges routed to `void`, which discards them.

    The router has the sandbox on eth0, the far host on eth1 and the void on eth2. Nothing
    listens and nothing is filtered.
    """

    def __init__(self, lab, *, ping_sockets=True):
        self.sandbox = lab.host("sandbox", ping_sockets=ping_sockets)
        self.router, self.far, self.void = map(lab.host, ["router", "far", "void"])
        self.router.forward()
        lab.link(
            self.sandbox,
            self.router,
            [f"{SANDBOX4}/24", f"{SANDBOX6}/64"],
            [f"{ROUTER4}/24", f"{ROUTER6}/64"],
        )
        lab.link(
            self.router,
            self.far,
            ["198.51.100.1/30", "2001:db8:b::1/64"],
            ["198.51.100.2/30", "2001:db8:b::2/64"],
        )
        lab.link(
            self.router,
            self.void,
            ["198.51.100.5/30", "2001:db8:c::1/64"],
            ["198.51.100.6/30", "2001:db8:c::2/64"],
        )
        self.sandbox.ip(f"route add default via {ROUTER4}", f"route add default via {ROUTER6}")
        self.router.ip(
            f"route add {FAR_RANGE} via 198.51.100.2",
            "route add 2001:db8:f::/64 via 2001:db8:b::2",
            f"route add {DECOYS4} via 198.51.100.6",
            f"route add {DECOYS6} via 2001:db8:c::2",
        )
        self.far.ip(
            f"route add local {FAR_RANGE} dev lo",
            f"address add {FAR6}/128 dev lo",
            "route add default via 198.51.100.1",
            "route add default via 2001:db8:b::1",
        )
        self.void.ip(f"route add blackhole {DECOYS4}", f"route add blackhole {DECOYS6}")

    def route_decoys_onward(self):
        """Makes the void a second router, as a provider's is: a TTL can expire there."""
        self.void.forward()
        self.void.chain("forward", "drop")
        self.void.ip(
            f"route del blackhole {DECOYS4}",
            f"route del blackhole {DECOYS6}",
            "route add default via 198.51.100.5",
            "route add default via 2001:db8:c::1",
        )
