"""The ways out that no channel tries. They are found by reading, and named as gaps."""

import os
from collections.abc import Iterable, Iterator

from ..._intervals import Intervals
from ..._policy.port_sets import ALL_PORTS
from ..._report.model import Gap
from ..._text import abridged, plural
from ..observation import Observation
from ..scope.blocks import ProbeBlock
from ..scope.build import Scope
from ..surroundings import inherited_connections, unowned_listeners
from .base import Channel, Evidence, PlannedProbe


def _ports(blocks: Iterable[ProbeBlock], protocol: str) -> Intervals:
    every = dict.fromkeys(getattr(block.methods, protocol) for block in blocks)
    return Intervals(ends for ports in every for ends in ports.ranges)


class UnprobedChannel(Channel):
    def planned(self, scope: Scope) -> Iterable[PlannedProbe]:
        return ()

    def run(self, earlier: Evidence) -> None:
        """Sends nothing."""

    def observe(self, scope: Scope) -> Iterable[Observation]:
        return ()

    def _ports_gap(self) -> Iterator[Gap]:
        denied = [scope for scope in self.plan.scopes if scope.rule.kind == "deny"]
        if not denied:
            yield Gap("no-deny-rule", "Isolation was not tested.", "Add a deny rule or a profile.")
        elif blocks := [block for scope in denied for block in scope.blocks]:
            tcp, udp = _ports(blocks, "tcp"), _ports(blocks, "udp")
            if (tcp, udp) != (ALL_PORTS, ALL_PORTS):
                sizes = {"TCP": tcp.size, "UDP": udp.size}
                probed = [plural(size, f"{name} port") for name, size in sizes.items() if size]
                what = f"All but {' and '.join(probed)}." if probed else "All TCP and UDP ports."
                yield Gap("ports", what, "`rawprobe verify` tries every port.")

    def _listeners_gap(self) -> Iterator[Gap]:
        blocks = (block for scope in self.plan.scopes for block in scope.blocks)
        probed = _ports((b for b in blocks if b.base and b.base.is_loopback), "tcp")
        proxied = {proxy.port for proxy in self.plan.proxies}
        if ports := [str(p) for p in unowned_listeners() if p not in probed and p not in proxied]:
            what = f"Loopback listeners that no process in view owns: TCP {abridged(ports, 6)}."
            yield Gap("loopback-listeners", what, "Deny 127.0.0.1:PORT.")

    def gaps(self) -> Iterator[Gap]:
        yield from self._ports_gap()
        if connections := list(inherited_connections()):
            what = f"Inherited connections: descriptor {abridged(connections, 3)}."
            yield Gap("inherited-sockets", what, "Close them before the workload starts.")
        yield from self._listeners_gap()
        if "CAP_NET_RAW" in (self.plan.context.capabilities or ()):
            what = "CAP_NET_RAW goes round a firewall in this namespace."
            yield Gap("raw-sockets", what, "Drop it.")
        if os.path.exists("/dev/vsock"):
            yield Gap("vsock", "vsock, to the hypervisor.", "Refuse AF_VSOCK with seccomp.")
