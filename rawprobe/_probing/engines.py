"""Opens the engines of a run: options, this machine's limits and its routes, in C's terms."""

import contextlib
import os
import socket
import struct
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Final, Literal, NamedTuple

from .. import _native
from .._errors import PrivilegeError, RawprobeError
from .._net.addresses import Address
from .._net.descriptors import kept_back, spare_descriptors
from .._net.payloads import default_payloads
from .._net.route_edges import read_route_edges
from .._net.routes import read_network
from .._results.reasons import ICMP_FIXES, SYN_FIXES
from .options import Options
from .plan import Plan, pack_address

if TYPE_CHECKING:
    from .._net.links import Link

IO_URING: Final = "io_uring"
MAX_CONNECTS = 8192
_MAX_LANES = 16
_ECHO_SIZE = 56
_WORTH_READING_ROUTES = 64  # addresses; fewer SYN targets each get a lookup of their own
RECEIVE_BUFFER = 4 << 20
NO_ICMP_SOCKET = f"no ICMP socket can be opened; {ICMP_FIXES}"

_LINK_TAIL = struct.Struct("=II8s")  # what follows the source in rp_link_path
_Ranges = Iterable[tuple[int, int]]


class Flows(NamedTuple):
    """Makes a run part of a trace, as in rp_tracing."""

    ports: Sequence[int]
    is_serial: bool = False
    token_at: int = 0


class Setup(NamedTuple):
    """What a run needs beyond its plan and its options."""

    source: Address | None = None
    payloads: Mapping[int, bytes] | None = None
    hurry: bool = False
    has_syns: bool = False
    skips_unsent: bool = False
    flows: Flows | None = None
    spare: int | None = None
    """The descriptors that there are for it, if they have been counted."""
    window: int | None = None
    """Its connects at once, if it has to leave room for other calls."""
    way: "list[Link] | Literal['io_uring'] | None" = None
    """Other than by ordinary sockets. A link takes the ICMP, SYN and UDP probes of its family."""


class Wave(NamedTuple):
    """Some of a plan's spans, as in rp_config. A later wave keeps the pace of its `leader`."""

    chosen_spans: bytes
    probe_count: int
    leader: _native.Engine | None


def _pack_on_link(choose: Callable[[int, _Ranges], _Ranges]) -> bytes:
    try:
        network = read_network()
    except OSError:
        return b""
    return b"".join(
        pack_address(Address(family, end))
        for family in (4, 6)
        for ends in choose(family, network.on_link(family).ranges)
        for end in ends
    )


def all_on_link_ranges() -> bytes:
    return _pack_on_link(lambda _, ranges: ranges)


def _on_link_ranges(plan: Plan) -> bytes:
    return _pack_on_link(plan.touched) if plan.address_count > _native.MAX_UNRESOLVED else b""


def _route_edges(plan: Plan, setup: Setup) -> bytes:
    if not setup.has_syns or setup.flows or plan.address_count < _WORTH_READING_ROUTES:
        return b""
    try:
        return array("I", read_route_edges()).tobytes()
    except OSError:
        return b""


def _pack_links(links: Iterable["Link"]) -> bytes:
    packed = dict.fromkeys((4, 6), pack_address(None) + bytes(_LINK_TAIL.size))
    for name, source, next_hop in links:
        tail = _LINK_TAIL.pack(socket.if_nametoindex(name), len(next_hop), next_hop)
        packed[source.family] = pack_address(source) + tail
    return b"".join(packed.values())


def config_for(
    options: Options,
    setup: Setup,
    plan: Plan | None = None,
    *,
    window: int = 1,
    lanes: int = 1,
    keeps_log: bool = False,
) -> _native.Config:
    flows, interface, links = setup.flows, options["interface"], []
    if setup.way and not isinstance(setup.way, str):
        interface, links = setup.way[0].interface, setup.way
    routed = None if links else plan
    payloads = default_payloads() if setup.payloads is None else setup.payloads
    return _native.Config(
        timeout=round(options["timeout"] * 1e9),
        interval=round(options["interval"] * 1e9),
        hurry=setup.hurry,
        rate=options["rate"] or 0.0,
        retries=options["retries"],
        window=max(1, window),
        lanes=len(flows.ports) if flows else max(1, lanes),
        echo_size=_ECHO_SIZE if options["size"] is None else options["size"],
        payloads=tuple(payloads.items()),
        on_link=_on_link_ranges(routed) if routed else b"",
        source=pack_address(setup.source),
        interface=os.fsencode(interface or ""),
        ttl=-1 if options["ttl"] is None else options["ttl"],
        tos=-1 if options["tos"] is None else options["tos"],
        dont_fragment=options["dont_fragment"],
        receive_buffer=RECEIVE_BUFFER,
        keeps_log=keeps_log,
        skips_unsent=setup.skips_unsent,
        route_edges=_route_edges(routed, setup) if routed else b"",
        flow_ports=array("H", flows.ports).tobytes() if flows else None,
        is_serial=bool(flows and flows.is_serial),
        token_at=flows.token_at if flows else 0,
        links=_pack_links(links),
        uses_uring=setup.way == IO_URING,
    )


def start_failure(error: OSError) -> str:
    return (
        f"the probe engine could not start: {error.strerror}; it needs epoll or kqueue, and a"
        " few free descriptors (see `ulimit -n`)"
    )


@contextlib.contextmanager
def starting() -> Iterator[None]:
    """Says why an engine could not be opened."""
    try:
        yield
    except OSError as error:
        raise RawprobeError(start_failure(error)) from error


def worker_count(plan: Plan, options: Options) -> int:
    return max(1, min(options["workers"], plan.probe_count // plan.rounds))


def descriptors_needed(protocol: str, plan: Plan, options: Options) -> int:
    """At most, but for a window of connects: a poller, and each lane's sockets in two families."""
    lanes = min(plan.rounds, _MAX_LANES)
    sockets = {"icmp": 2, "tcp": 1, "udp": 2 * lanes, "syn": 4 * lanes}[protocol]
    return worker_count(plan, options) * (1 + sockets)


def open_engines(
    plan: Plan,
    table: _native.Table,
    options: Options,
    setup: Setup,
    keeps_log: bool,
    wave: Wave | None = None,
) -> list[_native.Engine]:
    leader, chosen = (wave.leader, wave.chosen_spans) if wave else (None, None)
    workers = 1 if leader else worker_count(plan, options)
    spare = spare_descriptors() if setup.spare is None else setup.spare
    window = setup.window or min(MAX_CONNECTS, spare - kept_back(spare))
    if wave:
        window = window * wave.probe_count // plan.probe_count
    lanes = min(_MAX_LANES, spare // 16 // workers)
    config = config_for(
        options, setup, plan, window=window // workers, lanes=lanes, keeps_log=keeps_log
    )
    engines: list[_native.Engine] = []
    try:
        with starting():
            for worker in range(workers):
                engine = _native.Engine(
                    table,
                    config,
                    worker=worker,
                    workers=workers,
                    leader=engines[0] if engines else leader,
                    chosen_spans=chosen,
                )
                engines.append(engine)
    except RawprobeError:
        close_all(engines)
        raise
    return engines


def close_all(engines: Sequence[_native.Engine]) -> None:
    for engine in engines:
        engine.close()


def require_sockets(engines: Sequence[_native.Engine]) -> None:
    """Closes them and raises if the probes need a privilege that this process lacks."""
    if any(engine.lacks_icmp_socket() for engine in engines):
        close_all(engines)
        raise PrivilegeError(NO_ICMP_SOCKET)
    if any(engine.lacks_syn_socket() for engine in engines):
        close_all(engines)
        raise PrivilegeError(f"SYN probes need a raw socket; {SYN_FIXES}")
