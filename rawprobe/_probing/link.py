"""`link=True`: each family's one next hop, by which a packet socket does as the routes would."""

import contextlib
import errno
import os
import sys
from collections.abc import Iterator

from .._errors import OptionError, PrivilegeError, RawprobeError
from .._net import neighbours, routes
from .._net.addresses import BITS, Address
from .._net.links import Link, fixed_next_hop, packet_socket_refusal, source_on
from .._net.network import FirstHop, Network
from .options import Options
from .plan import Plan

_ASKING_SECONDS = 1.0
# Where the kernel treats addresses otherwise, whatever the routes say.
_SPECIAL = ("1.0.0.0", "127.0.0.0", "128.0.0.0", "224.0.0.0", "::2", "fe80::", "ff00::")


def _unsuited(cause: str) -> OptionError:
    return OptionError(f"link does not suit these targets: {cause}; probe them without it")


def _only_address(plan: Plan, family: int) -> Address | None:
    first = plan.spans[0].first
    return first if plan.address_count == 1 and first and first.family == family else None


def _hops(
    plan: Plan, network: Network, family: int, interface: str, source: Address | None
) -> set[FirstHop]:
    """A route is looked up once for each stretch of addresses that no other divides."""
    special = (each.value for each in map(Address.from_text, _SPECIAL) if each.family == family)
    edges = sorted({*network.edges(family), *special} - {1 << BITS[family]})
    stretches = zip(
        edges, [*(edge - 1 for edge in edges[1:]), (1 << BITS[family]) - 1], strict=True
    )
    hops = set()
    for first, last in plan.touched(family, stretches):
        address = _only_address(plan, family) or Address(family, (first + last + 1) // 2)
        is_own = address.is_loopback or any(r.kind == "local" for r in network.routes_to(address))
        if is_own or not (hop := routes.first_hop(network, address, interface, source)):
            raise _unsuited("some are this machine's own" if is_own else "some have no route")
        hops.add(hop)
    return hops


def _link(plan: Plan, network: Network, family: int, hop: FirstHop, source: Address | None) -> Link:
    interface = next(each for each in network.interfaces if each.name == hop.interface)
    peer = hop.gateway or _only_address(plan, family)
    if not (source := source or hop.source or (peer and source_on(interface, peer))):
        raise _unsuited(f"{hop.interface} has no address to send from")
    if (fixed := fixed_next_hop(interface)) is not None:
        return Link(hop.interface, source, fixed)
    if neighbours.read_device(hop.interface).kind != neighbours.ETHERNET:
        raise _unsuited(f"{hop.interface} is not Ethernet")
    if peer is None:
        raise _unsuited(f"they are on the link of {hop.interface}, and each is its own next hop")
    neighbour = neighbours.Neighbour(hop.interface, peer)
    found = neighbours.resolve([(neighbour, source_on(interface, peer))], _ASKING_SECONDS)
    if neighbour not in found:
        raise _unsuited(f"the next hop {peer} does not answer")
    return Link(hop.interface, source, found[neighbour])


def _links(plan: Plan, options: Options, source: Address | None) -> list[Link]:
    network, links = routes.read_network(), []
    for family in (4, 6):
        hops = _hops(plan, network, family, options["interface"] or "", source)
        if len(hops) > 1:
            raise _unsuited("their routes differ in interface, gateway or source")
        links += [_link(plan, network, family, hop, source) for hop in hops]
    if len({link.interface for link in links}) > 1:
        raise _unsuited("IPv4 and IPv6 leave by different interfaces")
    return links


@contextlib.contextmanager
def at_the_link(plan: Plan, options: Options, source: Address | None) -> Iterator[list[Link]]:
    """For opening a run. Whether a packet socket is permitted is asked only if that fails, since
    the kernel takes milliseconds to close one."""
    if sys.platform != "linux":
        raise OptionError("link needs Linux's packet sockets")
    try:
        yield _links(plan, options, source)
    except (OSError, RawprobeError) as error:
        if refusal := packet_socket_refusal():
            cause = "it needs CAP_NET_RAW" if refusal == errno.EPERM else os.strerror(refusal)
            raise PrivilegeError(f"no packet socket can be opened for link: {cause}") from None
        if isinstance(error, OSError):
            raise RawprobeError(f"link could not find the next hop: {error.strerror}") from error
        raise
