"""The steps of `ping`, `sweep`, `tcp` and `udp`, for both the blocking and the asyncio calls."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from .._errors import OptionError, TargetError
from .._net.payloads import ANY_PORT
from .._net.resolver import look_up
from .._net.steps import Steps, complete
from .._results.results import Host, Results, lone_host
from .._targets.ports import optional_ports
from .._targets.syntax import Target, parse_targets
from .._text import quoted
from .engines import Setup
from .options import (
    MAX_PAYLOAD,
    Options,
    StreamOptions,
    check_keywords,
    checked_options,
    source_address,
)
from .plan import NO_PORTS, Plan
from .plan_builder import PlanBuilder, collect_call
from .run import Run

LONE_TARGET_COUNT = 4


def _payloads(payload: object, size: int | None) -> dict[int, bytes] | None:
    if payload is None:
        return None if size is None else {ANY_PORT: bytes(size)}
    if size is not None:
        raise OptionError("give a payload or a size, not both")
    if not isinstance(payload, bytes | bytearray | memoryview):
        raise OptionError(f"payload must be bytes, not {quoted(payload)}")
    if len(data := bytes(payload)) > MAX_PAYLOAD:
        raise OptionError(f"a payload of {len(data):,} bytes is over the limit of {MAX_PAYLOAD:,}")
    return {ANY_PORT: data}


def lone_target(target: object, options: Mapping[str, Any], function: str, remedy: str) -> Target:
    given = list(itertools.islice(parse_targets(target, options.get("interface") or ""), 2))
    if len(given) != 1 or given[0].size != 1:
        raise TargetError(f"{function} takes one host, not {quoted(target)}; {remedy}")
    return given[0]


def planning(builder: PlanBuilder, timeout: float) -> Steps[Plan]:
    names = builder.names
    find = functools.partial(look_up, names, timeout)
    return builder.plan((yield find) if names else find())


def _opening(
    protocol: str,
    targets: object,
    ports: Sequence[int],
    given: Mapping[str, Any],
    payload: object = None,
    skips_unsent: bool = False,
) -> Steps[Run]:
    is_tcp = protocol in ("tcp", "syn")
    check_keywords("tcp" if is_tcp else protocol, given, StreamOptions if is_tcp else Options)
    options = checked_options(**given)
    payloads = _payloads(payload, options["size"]) if protocol == "udp" else {}
    source = source_address(options)
    builder = collect_call(protocol, targets, ports, options)
    plan = yield from planning(builder, options["timeout"])
    setup = Setup(source, payloads, has_syns=protocol == "syn", skips_unsent=skips_unsent)
    run = Run(plan, options, setup, on_results=given.get("on_results"), notes=builder.notes)
    run.require_sockets()
    return run


def prepare(
    protocol: str,
    targets: object,
    ports: Sequence[int],
    given: Mapping[str, Any],
    payload: object = None,
    *,
    skips_unsent: bool = False,
) -> Run:
    """Checks everything, looks up the names and opens the sockets. Sends no probe.

    The protocol may also be "syn". With `skips_unsent`, `on_results` is not told of the probes
    that an interruption found still in the plan, which may be millions.
    """
    return complete(_opening(protocol, targets, ports, given, payload, skips_unsent))


def _running(opening: Steps[Run]) -> Steps[Results]:
    run = yield from opening
    yield run
    return run.results


def ping(target: object, options: Mapping[str, Any]) -> Steps[Host]:
    host = lone_target(target, options, "ping", "use sweep for several")
    return lone_host((yield from sweep([host], {"count": LONE_TARGET_COUNT, **options})))


def sweep(targets: object, options: Mapping[str, Any]) -> Steps[Results]:
    return _running(_opening("icmp", targets, NO_PORTS, options))


def tcp(targets: object, ports: object, syn: bool, options: Mapping[str, Any]) -> Steps[Results]:
    return _running(_opening("syn" if syn else "tcp", targets, optional_ports(ports), options))


def udp(
    targets: object, ports: object, payload: object, options: Mapping[str, Any]
) -> Steps[Results]:
    return _running(_opening("udp", targets, optional_ports(ports), options, payload))
