"""Sends the probes of one trace, run after run, with the same ports so that flows stay the same."""

import contextlib
import socket
import struct
from array import array
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from .. import _native
from .._net import dns
from .._net.addresses import SOCKET_FAMILY, Address
from .._net.payloads import (
    ANY_PORT,
    DNS_PORT,
    GREETING,
    NTP_PORT,
    PROBE_NAME,
    QUIC_PORT,
    default_payloads,
)
from .._net.steps import Steps
from .._probing.engines import Flows, Setup
from .._probing.options import checked_options
from .._probing.plan import Plan
from .._probing.run import Run
from .._results.outcome import BY_CODE, Outcome
from .._results.path import Label
from .._results.spans import Span
from .assembly import ENDINGS, HopReply

_OPT_RECORD = struct.Struct("!BHHIHHH")
_OPT, _DNS_PACKET_SIZE, _PADDING = 41, 1232, 12


class Aim(NamedTuple):
    ttl: int
    flow: int


class RunProgress(NamedTuple):
    """Of a burst, nearest first."""

    endings: list[Aim]
    waiting: list[Aim]
    anonymous: int


def udp_payload(port: int, size: int | None) -> tuple[bytes, int]:
    """A request that the port's server will answer, and where in it the token may go."""
    room = _native.TOKEN_BYTES
    if port == DNS_PORT:
        query = bytearray(dns.query(PROBE_NAME))
        query[11] = 1  # one additional record, whose padding (RFC 7830) holds the token
        at = len(query) + _OPT_RECORD.size
        room = max(room, (size or 0) - at)
        record = _OPT_RECORD.pack(0, _OPT, _DNS_PACKET_SIZE, 0, room + 4, _PADDING, room)
        return bytes(query) + record + bytes(room), at
    if port == NTP_PORT or (port == QUIC_PORT and size is None):
        request = default_payloads()[port]
        return request.ljust(size or 0, b"\0"), len(request) - room
    payload = bytes(room) + GREETING
    return payload if size is None else payload[:size].ljust(size, b"\0"), 0


def _free_tcp_ports(family: int, count: int) -> list[int]:
    try:
        with contextlib.ExitStack() as stack:
            held = [stack.enter_context(socket.socket(SOCKET_FAMILY[family])) for _ in range(count)]
            for each in held:
                each.bind(("", 0))
            return [each.getsockname()[1] for each in held]
    except OSError:
        # The probes will meet the same refusal and report it, or go out from ports of their own.
        return [0] * count


class Prober:
    """`method` is "icmp", "udp", "syn", or "tcp" for connects."""

    def __init__(
        self, span: Span, port: int, flows: int, source: Address | None, given: Mapping[str, Any]
    ) -> None:
        assert span.first is not None
        self.method = span.protocol
        self.family = span.first.family
        self.anonymous = 0
        self._span, self._port, self._source = span, port, source
        self._given: dict[str, Any] = {**given, "count": 1, "ttl": None}
        self._ports = [0] * flows

    def _open(self, aims: Sequence[Aim], flows: Flows, changes: Mapping[str, Any]) -> Run:
        options = checked_options(**{**self._given, **changes})
        payload, token_at = udp_payload(self._port, options["size"])
        setup = Setup(self._source, {ANY_PORT: payload}, flows=flows._replace(token_at=token_at))
        plan, ports = Plan(1), [self._port]
        for ttl, flow in aims:
            plan.add(self._span._replace(protocol=self.method, ttl=ttl, flow=flow), ports)
        return Run(plan, options, setup, on_results=self._given.get("on_results"))

    def choose_method(self) -> None:
        """Connects take the place of SYNs where there is no raw socket to be had."""
        if self.method == "syn":
            trial = self._open([Aim(1, 0)], Flows([0]), {})
            trial.close()
            if trial.engines[0].lacks_syn_socket():
                self.method = "tcp"

    def _read(self, run: Run, aims: Sequence[Aim], first: int = 0) -> list[HopReply]:
        replies = []
        for index, aim in enumerate(aims, first):
            row = run.records.row(index)
            members = run.records.fields(row)
            replies.append(
                HopReply(
                    *aim,
                    outcome=row.outcome,
                    responder=members["responder"],
                    rtt=row.rtt,
                    icmp_type=row.icmp_type,
                    icmp_code=row.icmp_code,
                    mtu=row.detail if row.outcome is Outcome.REJECTED and row.detail else None,
                    mpls=tuple(map(Label._from_entry, run.engines[0].labels(index))),
                    reason=members["reason"],
                    errno=row.errno,
                )
            )
        return replies

    def _send(self, run: Run, aims: Sequence[Aim], into: list[HopReply]) -> Steps[None]:
        """Adds a reply for each aim, even when interrupted."""
        run.require_sockets()
        engine = run.engines[0]
        # A burst of connects has used ports of the kernel's choosing, which name no flow.
        if self.method != "tcp":
            self._ports = [engine.flow_port(flow) for flow in range(len(self._ports))]
        try:
            yield run
        finally:
            run.until = None
            self.anonymous = engine.anonymous_replies()
            into += self._read(run, aims)

    def burst(
        self, aims: Sequence[Aim], into: list[HopReply], until: Callable[[RunProgress], bool]
    ) -> Steps[None]:
        """Sends all at once, and waits no longer than `until` wants."""
        # Two connects cannot share a port.
        ports = [0] * len(self._ports) if self.method == "tcp" else self._ports
        run = self._open(aims, Flows(ports), {})
        view = _native.View(run.records.table, range(len(aims)))

        def ended_in(*outcomes: Outcome) -> list[Aim]:
            mask = sum(1 << BY_CODE.index(outcome) for outcome in outcomes)
            return [aims[index] for index in array("I", view.select(mask, len(aims)))]

        def is_enough() -> bool:
            anonymous = run.engines[0].anonymous_replies()
            return until(RunProgress(ended_in(*ENDINGS), ended_in(Outcome.UNSENT), anonymous))

        run.until = is_enough
        return self._send(run, aims, into)

    def stream(
        self,
        aims: Sequence[Aim],
        rounds: int,
        rate: float | None,
        keep: Callable[[list[HopReply]], bool],
    ) -> Steps[None]:
        """Sends round after round, and hands each to `keep` once it is settled, until that says
        False. One run holds them all, since two runs cannot share a flow's port."""
        run = self._open(list(aims) * rounds, Flows(self._ports), {"rate": rate})
        starts = deque(range(0, len(aims) * rounds, len(aims)))

        def is_enough() -> bool:
            while starts:
                view = _native.View(run.records.table, range(starts[0], starts[0] + len(aims)))
                if view.count_outcomes()[BY_CODE.index(Outcome.UNSENT)]:
                    break
                if not keep(self._read(run, aims, starts.popleft())):
                    starts.clear()
            return not starts or bool(run.engines[0].anonymous_replies())

        run.until = is_enough
        yield from self._send(run, (), [])
        is_enough()

    def one_each(self, aims: Sequence[Aim], into: list[HopReply], **changes: Any) -> Steps[None]:
        """For aims in different flows, so that any reply is plain. `changes` override options."""
        if self.method == "tcp" and not self._ports[0]:
            self._ports = _free_tcp_ports(self.family, len(self._ports))
        flows = Flows(self._ports, is_serial=self.method == "udp")
        return self._send(self._open(aims, flows, changes), aims, into)
