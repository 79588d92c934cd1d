"""The asyncio `RawSocket`."""

import asyncio
import contextlib
import math
import os
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Self

from .._packet.layer import Layer
from .._public import public
from .base import (
    SEND_TIMEOUT,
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


@public("rawprobe.aio")
class RawSocket(RequestingSocket):
    """`rawprobe.RawSocket`, with sends and receives that are awaited. Tasks may share it."""

    async def send(
        self,
        data: Data,
        address: Destination | None = None,
        *,
        timeout: float | None = SEND_TIMEOUT,
        before_send: Callable[[], object] | None = None,
    ) -> int:
        """See `rawprobe.RawSocket.send`."""
        return await self._run(self._sending(data, address, timeout, before_send))

    async def send_many(
        self,
        messages: Iterable[Message],
        *,
        timeout: float | None = SEND_TIMEOUT,
        on_error: OnError | None = None,
    ) -> int:
        """See `rawprobe.RawSocket.send_many`. Other tasks run between batches."""
        return await self._run(self._sending_many(messages, timeout, on_error))

    async def recv(self, timeout: float | None = None) -> Received:
        """See `rawprobe.RawSocket.recv`. Cancelling it loses no packet."""
        return await self._run(self._receiving(timeout))

    async def recv_many(self, count: int = 64, timeout: float | None = None) -> list[Received]:
        """See `rawprobe.RawSocket.recv_many`. Cancelling it loses no packet."""
        return await self._run(self._receiving_many(count, timeout))

    async def request(
        self, packet: Data, address: Destination | None = None, *, timeout: float | None = 1.0
    ) -> Layer | None:
        """See `rawprobe.RawSocket.request`."""
        return await self._run(self._requesting(packet, address, timeout))

    async def __aiter__(self) -> AsyncIterator[Received]:
        """Each packet, until the socket is closed."""
        with self._until_closed():
            while True:
                yield await self.recv()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    async def _run(self, steps: SocketSteps[Result]) -> Result:
        with contextlib.closing(steps):
            while True:
                try:
                    wait = next(steps)
                except StopIteration as end:
                    result: Result = end.value
                    return result
                await (self._wait(wait) if wait.until else asyncio.sleep(wait.seconds))

    async def _wait(self, wait: SocketWait) -> None:
        loop, woken = asyncio.get_running_loop(), asyncio.Event()

        def wake_from_any_thread() -> None:
            # The loop may have been closed with this task still in it.
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(woken.set)

        watch, unwatch = loop.add_reader, loop.remove_reader
        if wait.until == "writable":
            watch, unwatch = loop.add_writer, loop.remove_writer
        with contextlib.ExitStack() as undo:
            self._wakers.add(wake_from_any_thread)
            undo.callback(self._wakers.discard, wake_from_any_thread)
            # A loop keeps one watcher a descriptor, and must not have it closed while it watches.
            with self._receive_lock:
                copy = os.dup(self._open_socket().fileno())
            undo.callback(os.close, copy)
            for descriptor in wait.others or [copy]:
                watch(descriptor, woken.set)
                undo.callback(unwatch, descriptor)
            if wait.seconds < math.inf:
                undo.callback(loop.call_later(wait.seconds, woken.set).cancel)
            await woken.wait()
