"""The blocking `RawSocket`. It uses no asyncio, whose wake-ups some seccomp sandboxes hang."""

import select
from collections.abc import Callable, Iterable, Iterator

from .._net import cancellation
from .base import (
    SEND_TIMEOUT,
    TURN,
    BaseRawSocket,
    Data,
    Destination,
    Message,
    OnError,
    Received,
    Result,
    SocketSteps,
    SocketWait,
)

__all__ = ["RawSocket", "Received"]

# Neither a close nor a signal that another thread took wakes this one.
_LONGEST_WAIT = 0.05


class RawSocket(BaseRawSocket):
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

    def __iter__(self) -> Iterator[Received]:
        """Each packet, until the socket is closed."""
        with self._until_closed():
            while True:
                yield self.recv()

    def _run(self, steps: SocketSteps[Result]) -> Result:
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
        if wait.until and (descriptor := self.fileno()) >= 0:
            poller.register(
                descriptor, select.POLLIN if wait.until == "readable" else select.POLLOUT
            )
        poller.poll(min(wait.seconds, _LONGEST_WAIT) * 1000)
