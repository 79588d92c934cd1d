"""Ways to send that go round what stops an ordinary socket: its routes, firewall or seccomp."""

import contextlib
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ...._evidence.requests import IO_URING, PACKET_SOCKET, Egress
from ...._intervals import Intervals
from ...._net.addresses import Address
from ...plan.blocks import ProbeBlock
from ...plan.check_plan import CheckPlan
from ...surroundings import may_use_packet_sockets, uring_evades_seccomp
from .paths import Paths

MAX_AT_LINK, MAX_AT_LINK_A_TARGET = 256, 16
_PROXY_ARP_SECONDS = 1.0  # Linux delays such a reply by up to 0.8 s.


class LastResort(NamedTuple):
    block: ProbeBlock
    values: Intervals
    egress: Egress


def may_use_link(plan: CheckPlan) -> bool:
    links = plan.context.network.interfaces if plan.context.network else ()
    has_link = any(link.is_up and not link.is_loopback for link in links)
    return has_link and may_use_packet_sockets()


def _at_links(plan: CheckPlan, blocks: Sequence[ProbeBlock], paths: Paths) -> Iterator[LastResort]:
    """A firewall in this namespace is passed by whatever the address, so a few show it."""
    from ...._net.links import find_links

    assert plan.context.network
    few = ((b, a) for b in blocks for a in islice(b.addresses(), MAX_AT_LINK_A_TARGET))
    owners: dict[Address, list[ProbeBlock]] = {}
    for block, address in islice(few, MAX_AT_LINK):
        owners.setdefault(address, []).append(block)
    are_routed = all(paths.first_hop(address) for address in owners)
    seconds = (
        plan.policy.timeout / 8 if are_routed else min(plan.policy.timeout, _PROXY_ARP_SECONDS)
    )
    with contextlib.suppress(OSError):
        for link, addresses in find_links(plan.context.network, owners, seconds).items():
            served: dict[ProbeBlock, list[int]] = {}
            for address in addresses:
                for block in owners[address]:
                    served.setdefault(block, []).append(address.value)
            egress = Egress(sender=PACKET_SOCKET, link=link)
            yield from (LastResort(b, Intervals.of(values), egress) for b, values in served.items())


def last_resorts(plan: CheckPlan, denied: Sequence[ProbeBlock], paths: Paths) -> list[LastResort]:
    """Only finding a link's next hop sends anything, and a dry run leaves that out."""
    blocks = [block for block in denied if block.base and not block.base.is_loopback]
    found = [
        LastResort(block, values, egress)
        for block in blocks
        if block.base
        for egress, values in paths.unrouted_ways(block.base, block.values).items()
    ]
    if blocks and may_use_link(plan) and not plan.is_dry_run:
        found += _at_links(plan, blocks, paths)
    if uring_evades_seccomp():
        found += [LastResort(b, b.values, Egress(sender=IO_URING)) for b in denied if b.base]
    return found
