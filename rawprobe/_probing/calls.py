"""The steps of `ping`, `sweep`, `tcp` and `udp`, for both the blocking and the asyncio calls."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from .. import _native
from .._errors import OptionError, TargetError
from .._net.payloads import ANY_PORT
from .._net.resolver import Lookups, looking_up, max_wait
from .._net.steps import Steps, complete
from .._results.record_table import RecordTable
from .._results.results import Host, Results, lone_host
from .._targets.ports import optional_ports
from .._targets.syntax import Target, parse_targets
from .._text import quoted
from .engines import MAX_CONNECTS, Setup, descriptors_needed
from .hub import can_share, joining, terms_of
from .options import MAX_PAYLOAD, call_options, source_address
from .plan import NO_PORTS, Plan
from .plan_builder import PlanBuilder, collect_call
from .run import BaseRun, Run
from .shared_run import SharedRun
from .turns import Turn, nested_calls_go_first
from .waves import WaveRun, planning_early

LONE_TARGET_COUNT = 4
_LIKELY_WAVES = 4  # that are open at once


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
    return builder.plan((yield from looking_up(builder.names, timeout)))


class _Call:
    """Checks everything, and begins to look up the names. The protocol may also be "syn"."""

    def __init__(
        self,
        protocol: str,
        targets: object,
        ports: Sequence[int],
        given: Mapping[str, Any],
        payload: object,
    ) -> None:
        self.protocol = protocol
        self.options = options = call_options(protocol, given)
        payloads = _payloads(payload, options["size"]) if protocol == "udp" else {}
        self.setup = Setup(source_address(options), payloads, has_syns=protocol == "syn")
        self._builder = collect_call(protocol, targets, ports, options)
        self.lookups = Lookups(self._builder.names)

    def planning(self) -> Steps[None]:
        builder, timeout = self._builder, self.options["timeout"]
        if self.options["link"]:
            # The link depends on every address.
            yield from self.lookups.waiting(self.lookups.requests, max_wait(timeout))
        self.plan, self.pending = yield from planning_early(builder, self.lookups, timeout)
        self.notes = builder.notes

    def open_alone(self, setup: Setup) -> BaseRun:
        if not self.options["link"]:
            return self._open(setup)
        from .link import at_the_link

        with at_the_link(self.plan, self.options, setup.source) as links:
            return self._open(setup._replace(way=links))

    def _open(self, setup: Setup) -> BaseRun:
        plan, options = self.plan, self.options
        if self.pending:
            return WaveRun(plan, options, setup, self.notes, self.pending)
        run = Run(plan, options, setup, on_results=options["on_results"], notes=self.notes)
        run.require_sockets()
        return run

    def running_alone(self) -> Steps[Results]:
        protocol, plan = self.protocol, self.plan
        waves = _LIKELY_WAVES if self.pending else 1
        turn = Turn(waves * descriptors_needed(protocol, plan, self.options))
        try:
            yield from turn.taking()
            setup = self.setup._replace(spare=turn.spare)
            if protocol == "tcp":
                more = turn.widen(min(plan.probe_count, MAX_CONNECTS) - 1)
                setup = setup._replace(window=1 + more)
            run = self.open_alone(setup)
            yield from _running(run)
            return run.results
        finally:
            turn.release()

    def running_shared(self, hubs: _native.Hubs) -> Steps[Results]:
        plan, on_results = self.plan, self.options["on_results"]
        records = RecordTable(plan.new_table(), plan.spans, {}, self.notes)
        terms = terms_of(self.protocol, self.options, self.setup)
        hub = yield from joining(hubs, terms)
        call = _native.Call(hub, terms, records.table, plan.address_count, on_results is not None)
        yield from _running(SharedRun(call, records, on_results))
        return Results(records, range(plan.probe_count))


def _running(run: BaseRun | SharedRun) -> Steps[None]:
    try:
        if run.has_callback:
            with nested_calls_go_first():
                yield run
        else:
            yield run
    finally:
        run.release()


def _calling(
    hubs: _native.Hubs,
    protocol: str,
    targets: object,
    ports: Sequence[int],
    given: Mapping[str, Any],
    payload: object = None,
) -> Steps[Results]:
    call = _Call(protocol, targets, ports, given, payload)
    try:
        yield from call.planning()
        if not call.pending and can_share(protocol, call.plan.probe_count, call.options):
            return (yield from call.running_shared(hubs))
        return (yield from call.running_alone())
    finally:
        call.lookups.abandon()


def prepare(
    protocol: str,
    targets: object,
    ports: Sequence[int],
    given: Mapping[str, Any],
    payload: object = None,
    *,
    skips_unsent: bool = False,
) -> BaseRun:
    """Checks everything, and opens a run on sockets of its own. Sends no probe.

    The protocol may also be "syn". With `skips_unsent`, `on_results` is not told of the probes
    that an interruption found still in the plan, which may be millions.
    """
    call = _Call(protocol, targets, ports, given, payload)
    try:
        complete(call.planning())
        return call.open_alone(call.setup._replace(skips_unsent=skips_unsent))
    except BaseException:
        call.lookups.abandon()
        raise


def ping(hubs: _native.Hubs, target: object, options: Mapping[str, Any]) -> Steps[Host]:
    host = lone_target(target, options, "ping", "use sweep for several")
    return lone_host((yield from sweep(hubs, [host], {"count": LONE_TARGET_COUNT, **options})))


def sweep(hubs: _native.Hubs, targets: object, options: Mapping[str, Any]) -> Steps[Results]:
    return _calling(hubs, "icmp", targets, NO_PORTS, options)


def tcp(
    hubs: _native.Hubs, targets: object, ports: object, syn: bool, options: Mapping[str, Any]
) -> Steps[Results]:
    return _calling(hubs, "syn" if syn else "tcp", targets, optional_ports(ports), options)


def udp(
    hubs: _native.Hubs, targets: object, ports: object, payload: object, options: Mapping[str, Any]
) -> Steps[Results]:
    return _calling(hubs, "udp", targets, optional_ports(ports), options, payload)
