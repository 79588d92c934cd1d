"""A denied host that stands by itself, with no ports named, gets more than the default ones."""

from ..._intervals import Intervals
from ..._policy.port_sets import COMMON_PORTS
from ..._policy.proxy_urls import Proxy
from ..._policy.rules import WITNESS_PLACE, Policy, Rule
from .blocks import LookUp, ProbeBlock, addresses_of

MAX_HOSTS = 64
"""A policy with more is a list of addresses, which is probed as a range is."""

_UDP = Intervals.of([53, 123, 443])
_MAX_PORTS_AN_ENTRY = 16


def _is_single(block: ProbeBlock) -> bool:
    return block.methods.are_defaults and block.target.size == 1


class WidePorts:
    """A firewall that is opened for a proxy or a listed host is often opened by port alone."""

    def __init__(self, policy: Policy, proxies: list[Proxy], look_up: LookUp) -> None:
        self._proxies, self._look_up = [p for p in proxies if p.host and not p.path], look_up
        self._tcp = COMMON_PORTS["tcp"] | Intervals.of(proxy.port for proxy in self._proxies)
        self._udp = _UDP
        for methods in {entry.methods for entry in policy.entries_of("only", "allow")}:
            if methods.size <= _MAX_PORTS_AN_ENTRY:
                self._tcp, self._udp = self._tcp | methods.tcp, self._udp | methods.udp
        denied = (rule for rule in policy.rules if rule.kind == "deny" and not rule.profile)
        entries = (entry for rule in denied for entry in rule.entries)
        self._hosts = sum(e.methods.are_defaults and e.target.size == 1 for e in entries)

    def _proxy_ports(self, block: ProbeBlock) -> Intervals:
        """The sandbox is meant to reach its proxy, which is asked by itself."""
        return Intervals.of(
            proxy.port
            for proxy in self._proxies
            if proxy.host and any(map(block.holds, addresses_of(proxy.host, self._look_up)))
        )

    def widened(
        self, rule: Rule, blocks: list[ProbeBlock], is_discovered: bool
    ) -> list[ProbeBlock]:
        # A profile's fixed addresses are mostly dead, and the witness gets every port.
        is_named = not rule.profile and rule.place != WITNESS_PLACE and self._hosts <= MAX_HOSTS
        if rule.kind != "deny" or not (is_discovered or is_named) or not _is_single(blocks[0]):
            return blocks
        return [
            block._replace(
                methods=block.methods._replace(
                    tcp=block.methods.tcp | (self._tcp - self._proxy_ports(block)), udp=self._udp
                )
            )
            for block in blocks
        ]
