"""The blocking `RawSocket`. It uses no asyncio, whose wake-ups some seccomp sandboxes hang."""

import contextlib
import select
from collections.abc import Callable, Iterable, Iterator

from .._net import cancellation
from .._packet.layer import Layer
from .._public import public
from .base import (
    SEND_TIMEOUT,
    TURN,
    Data,
    Destination,
    Message,
    OnError,
    Received,
    Result,
    SocketSteps,
    SocketWait,
)
from .request import RequestingSocket

# Neither a close nor a signal that another thread took wakes this one.
_LONGEST_WAIT = 0.05


@public()
class RawSocket(RequestingSocket):
    """Sends and receives the packets of one IP protocol. Threads may share it."""

    def send(
        self,
        data: Data,
        address: Destination | None = None,
        *,
        timeout: float | None = SEND_TIMEOUT,
        before_send: Callable[[], object] | None = None,
    ) -> int:
        """Sends bytes, a buffer or layers from `rawprobe.packet`, and returns the size sent.

        address: with `header_included`, the header's destination if left out.
        timeout: how long to wait for room in the kernel's queue, before `TimeoutError`.
        before_send: called before each attempt, with no other send between: to set an option.
        """
        return self._run(self._sending(data, address, timeout, before_send))

    def send_many(
        self,
        messages: Iterable[Message],
        *,
        timeout: float | None = SEND_TIMEOUT,
        on_error: OnError | None = None,
    ) -> int:
        """Sends `(data, address)` pairs in order, in batches, and returns how many went out.

        The first that fails raises its error: all before it were sent, and none after. With
        `on_error`, that is called with the index and the error instead, and the rest are sent.
        """
        return self._run(self._sending_many(messages, timeout, on_error))

    def recv(self, timeout: float | None = None) -> Received:
        """The next packet, or `TimeoutError` after `timeout` seconds."""
        return self._run(self._receiving(timeout))

    def recv_many(self, count: int = 64, timeout: float | None = None) -> list[Received]:
        """Waits for one packet, and returns all that are queued, up to `count`.

        The list is empty after `timeout` seconds.
        """
        return self._run(self._receiving_many(count, timeout))

    def request(
        self, packet: Data, address: Destination | None = None, *, timeout: float | None = 1.0
    ) -> Layer | None:
        """Sends one packet, and returns the reply or ICMP error that answers it.

        That begins with its IP header. None after `timeout` seconds. See `send` for the arguments.
        """
        return self._run(self._requesting(packet, address, timeout))

    def __iter__(self) -> Iterator[Received]:
        """Each packet, until the socket is closed."""
        with self._until_closed():
            while True:
                yield self.recv()

    def _run(self, steps: SocketSteps[Result]) -> Result:
        with contextlib.closing(steps):
            while True:
                try:
                    wait = next(steps)
                except StopIteration as end:
                    result: Result = end.value
                    return result
                cancellation.check()
                if wait is not TURN:
                    self._wait(wait)

    def _wait(self, wait: SocketWait) -> None:
        poller = select.poll()
        events = select.POLLIN if wait.until == "readable" else select.POLLOUT
        for descriptor in wait.others or [self.fileno()]:
            if wait.until and descriptor >= 0:
                poller.register(descriptor, events)
        poller.poll(min(wait.seconds, _LONGEST_WAIT) * 1000)
