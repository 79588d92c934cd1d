"""Sweeps through a user-mode network, such as pasta or slirp4netns.

Such a program holds a socket for each SYN that gets no answer, until it gives up and sends a reset.
With none left it passes on no more, the workload's included. So the ports go in waves, among
controls: connects that stay open. One that ended as the first did, and as soon, had a socket at
once, and so had the probes before it.
"""

import contextlib
import errno
import resource
import select
import socket
import sys
import time
from array import array
from collections.abc import Callable

from ..._net import cancellation
from ..._net.addresses import SOCKET_FAMILY, Address
from ..._net.steps import Wait, wait_for_any
from .links import read_counters
from .sweep import all_ports

MAX_SECONDS = 3600
# The seconds to wait for a reset. pasta's takes 127 by Linux's defaults, and slirp4netns's 75.
PATIENCE, STRICT_PATIENCE = 5.0, 300.0
_WIDEST, _BETWEEN_CONTROLS = 8192, 256
_MOST_SYNS, _MOST_TRIES, _NAP = 12, 10, 0.02
_JITTER = 0.5  # seconds; a control that found no socket waits 1 s for its next SYN
_SPARE_SOCKETS = 64  # more than a relay keeps ready


class _Controls(contextlib.ExitStack):
    def __init__(self, address: Address, patience: float) -> None:
        super().__init__()
        self._address, self._patience = address, patience
        self._open: dict[socket.socket, float] = {}
        self.held: list[float] = []
        """For how many seconds the relay held each."""
        self.errors: set[int] = set()

    def _connect(self, port: int) -> tuple[socket.socket, int]:
        control = self.enter_context(socket.socket(SOCKET_FAMILY[self._address.family]))
        control.setblocking(False)
        if sys.platform == "linux":
            control.setsockopt(socket.IPPROTO_TCP, socket.TCP_SYNCNT, _MOST_SYNS)
        return control, control.connect_ex(self._address.socket_address(port))

    def send(self, port: int) -> None:
        """One that the tap's full queue drops says nothing of the relay, and is sent anew."""
        for tries_left in reversed(range(_MOST_TRIES)):
            dropped = read_counters().dropped
            control, error = self._connect(port)
            if read_counters().dropped == dropped or not tries_left:
                break
            control.close()
            cancellation.sleep(_NAP)
        if error == errno.EINPROGRESS:
            self._open[control] = time.monotonic()
        else:
            self.held.append(0.0)
            self.errors.add(error)

    def collect(self, may_wait: bool) -> None:
        while self._open:
            now, ended = time.monotonic(), select.poll()
            for control in self._open:
                ended.register(control, select.POLLOUT)
            ready = {descriptor for descriptor, _ in ended.poll(0)}
            for control, began in list(self._open.items()):
                if control.fileno() in ready or now > began + self._patience:
                    error = control.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
                    self.errors.add(error if control.fileno() in ready else errno.ETIMEDOUT)
                    self.held.append(now - began)
                    del self._open[control]
            if not may_wait:
                return
            ends = [
                Wait(c.fileno(), select.POLLOUT, t + self._patience) for c, t in self._open.items()
            ]
            wait_for_any(ends, self._patience if ends else 0)

    def ended_alike(self, errors: set[int]) -> bool:
        """One that found no socket was refused otherwise, or had to wait for another to end."""
        self.collect(may_wait=True)
        return self.errors <= errors and max(self.held) < 1.5 * min(self.held) + _JITTER


Send = Callable[["array[int]"], None]


class Relay:
    def __init__(self, address: Address, patience: float) -> None:
        self._address, self._patience = address, patience
        with _Controls(address, patience) as first:
            first.send(all_ports()[0])
            first.collect(may_wait=True)
        self._usual = first.errors - {errno.ETIMEDOUT}
        """How a connect ends while it has sockets. Empty if it does not say in time."""

    def _carries(self, wave: "array[int]", send: Send) -> bool:
        with _Controls(self._address, self._patience) as controls:
            controls.send(wave[0])
            for start in range(0, len(wave), _BETWEEN_CONTROLS):
                send(wave[start : start + _BETWEEN_CONTROLS])
                controls.send(wave[start])
                controls.collect(may_wait=False)
            return controls.ended_alike(self._usual)

    def carries_syns(self, ports: "array[int]", send: Send) -> bool:
        """Its own kernel repeats each, so one pass is enough. Its limit on sockets is likely to be
        this process's too."""
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        size = _WIDEST if limit == resource.RLIM_INFINITY else min(_WIDEST, limit // 2)
        deadline = time.monotonic() + MAX_SECONDS
        while self._usual and ports and size >= _BETWEEN_CONTROLS and time.monotonic() < deadline:
            if self._carries(ports[:size], send):
                ports = ports[size:]
            else:
                size //= 2
        return not ports

    def carries_datagrams(self, ports: "array[int]", send: Send) -> bool:
        """Newer pastas keep a socket for each, for minutes. Connects that it still takes
        afterwards show that it never ran out."""
        send(ports)
        with _Controls(self._address, self._patience) as controls:
            for port in ports[:_SPARE_SOCKETS]:
                controls.send(port)
            controls.collect(may_wait=True)
            return controls.errors <= self._usual | {0}
