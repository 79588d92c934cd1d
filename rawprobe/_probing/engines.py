"""Opens the engines of a run: options, this machine's limits and its routes, in C's terms."""

import os
from array import array
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .. import _native
from .._errors import PrivilegeError, RawprobeError
from .._net.addresses import Address
from .._net.descriptors import spare_descriptors
from .._net.payloads import default_payloads
from .._net.route_edges import read_route_edges
from .._net.routes import read_network
from .._results.reasons import ICMP_FIXES, SYN_FIXES
from .options import Options
from .plan import Plan, pack_address

_MAX_CONNECTS = 8192
_MAX_LANES = 16
_ECHO_SIZE = 56
_WORTH_READING_ROUTES = 64  # addresses; fewer SYN targets each get a lookup of their own
RECEIVE_BUFFER = 4 << 20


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


def _on_link_ranges(plan: Plan) -> bytes:
    if plan.address_count <= _native.MAX_UNRESOLVED:
        return b""
    try:
        network = read_network()
    except OSError:
        return b""
    return b"".join(
        pack_address(Address(family, end))
        for family in (4, 6)
        for ends in plan.touched(family, network.on_link(family).ranges)
        for end in ends
    )


def _route_edges(plan: Plan, setup: Setup) -> bytes:
    if not setup.has_syns or setup.flows or plan.address_count < _WORTH_READING_ROUTES:
        return b""
    try:
        return array("I", read_route_edges()).tobytes()
    except OSError:
        return b""


def open_engines(
    plan: Plan, table: _native.Table, options: Options, setup: Setup, keeps_log: bool
) -> list[_native.Engine]:
    workers = max(1, min(options["workers"], plan.probe_count // plan.rounds))
    spare = spare_descriptors()
    # The rest of the program keeps some descriptors, if there are any to keep.
    window = min(_MAX_CONNECTS, spare - min(128, spare // 8)) // workers
    flows = setup.flows
    lanes = len(flows.ports) if flows else min(_MAX_LANES, spare // 16 // workers)
    payloads = default_payloads() if setup.payloads is None else setup.payloads
    on_link, route_edges = _on_link_ranges(plan), _route_edges(plan, setup)
    engines: list[_native.Engine] = []
    try:
        for worker in range(workers):
            engine = _native.Engine(
                table,
                timeout=round(options["timeout"] * 1e9),
                interval=round(options["interval"] * 1e9),
                hurry=setup.hurry,
                rate=options["rate"] or 0.0,
                retries=options["retries"],
                window=max(1, window),
                lanes=max(1, lanes),
                echo_size=_ECHO_SIZE if options["size"] is None else options["size"],
                payloads=tuple(payloads.items()),
                on_link=on_link,
                source=pack_address(setup.source),
                interface=os.fsencode(options["interface"] or ""),
                ttl=-1 if options["ttl"] is None else options["ttl"],
                tos=-1 if options["tos"] is None else options["tos"],
                dont_fragment=options["dont_fragment"],
                receive_buffer=RECEIVE_BUFFER,
                keeps_log=keeps_log,
                skips_unsent=setup.skips_unsent,
                route_edges=route_edges,
                flow_ports=array("H", flows.ports).tobytes() if flows else None,
                is_serial=bool(flows and flows.is_serial),
                token_at=flows.token_at if flows else 0,
                worker=worker,
                workers=workers,
                leader=engines[0] if engines else None,
            )
            engines.append(engine)
    except OSError as error:
        close_all(engines)
        raise RawprobeError(
            f"the probe engine could not start: {error.strerror}; it needs epoll or kqueue, and a"
            " few free descriptors (see `ulimit -n`)"
        ) from error
    return engines


def close_all(engines: Sequence[_native.Engine]) -> None:
    for engine in engines:
        engine.close()


def require_sockets(engines: Sequence[_native.Engine]) -> None:
    """Closes them and raises if the probes need a privilege that this process lacks."""
    if any(engine.lacks_icmp_socket() for engine in engines):
        close_all(engines)
        raise PrivilegeError(f"no ICMP socket can be opened; {ICMP_FIXES}")
    if any(engine.lacks_syn_socket() for engine in engines):
        close_all(engines)
        raise PrivilegeError(f"SYN probes need a raw socket; {SYN_FIXES}")
