"""Allowed endpoints, probed among the sweep's probes. One that is lost there shows a limiter."""

import contextlib
import select
import socket
import time
from collections.abc import Iterable
from typing import NamedTuple, Self

from ..._evidence.experiments import Conclusion
from ..._evidence.replies import Sign
from ..._net.addresses import SOCKET_FAMILY, Address
from ..._net.payloads import ANY_PORT, default_payloads
from ..._net.steps import Wait, wait_for_any

_TRIES_ALONE = 3
_LEAST_WAIT = 0.25


class Control(NamedTuple):
    address: Address
    protocol: str
    port: int
    seconds: float
    """How long its answer may take. Linux sends a SYN again after a second, which hides a loss."""


class ControlProbe:
    """Made ready beforehand, so that `send` is a single system call."""

    def __init__(self, control: Control) -> None:
        self._control = control
        self._is_tcp = control.protocol == "tcp"
        self._peer = control.address.socket_address(control.port)
        payloads = default_payloads()
        self._payload = payloads.get(control.port, payloads[ANY_PORT])
        self._is_sent = self._was_refused = False
        style = socket.SOCK_STREAM if self._is_tcp else socket.SOCK_DGRAM
        self._socket = socket.socket(SOCKET_FAMILY[control.address.family], style)
        self._socket.setblocking(False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def send(self) -> None:
        """Only the first call sends."""
        if self._is_sent:
            return
        self._is_sent = True
        try:
            if self._is_tcp:
                self._socket.connect(self._peer)
            else:
                self._socket.sendto(self._payload, self._peer)
        except BlockingIOError:
            pass
        except OSError:
            self._was_refused = True

    def is_answered(self) -> bool:
        events = select.POLLOUT if self._is_tcp else select.POLLIN
        wait = Wait(self._socket.fileno(), events, time.monotonic() + self._control.seconds)
        while not self._was_refused:
            is_last = time.monotonic() >= wait.deadline
            if wait_for_any([wait], self._control.seconds):
                return not self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            if is_last:
                break
        return False


def _alone(control: Control) -> Control | None:
    for _ in range(_TRIES_ALONE):
        with contextlib.suppress(OSError), ControlProbe(control) as probe:
            began = time.monotonic()
            probe.send()
            if probe.is_answered():
                return control._replace(seconds=max(_LEAST_WAIT, 3 * (time.monotonic() - began)))
    return None


def find_controls(allowed: Iterable[Conclusion], timeout: float) -> list[Control]:
    """One for each family and protocol, from what the check reached, if it also works alone."""
    chosen: dict[tuple[int, str], Control] = {}
    for each in allowed:
        address, protocol, port = each.topic.address, each.topic.protocol, each.topic.port
        is_open = each.reply.sign is not Sign.PORT_CLOSED and not each.subject.route.proxy
        if is_open and address and protocol and port and not address.is_loopback:
            chosen.setdefault((address.family, protocol), Control(address, protocol, port, timeout))
    return list(filter(None, map(_alone, chosen.values())))


def control_for(controls: Iterable[Control], address: Address, protocol: str) -> Control | None:
    """The one most likely to share a limiter with these probes."""
    return max(
        controls,
        key=lambda each: (each.protocol == protocol, each.address.family == address.family),
        default=None,
    )
