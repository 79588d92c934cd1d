"""Signals as requests to stop, for commands that must finish what they are printing."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext


class Interrupt:
    happened = False


@contextmanager
def calling_on_interrupt(
    stop: Callable[[], object] = lambda: None, number: signal.Signals = signal.SIGINT
) -> Iterator[Interrupt]:
    """Only the first signal is caught, so a second still ends a command that is stuck."""
    interrupt = Interrupt()
    previous = signal.getsignal(number)

    def handle(*_: object) -> None:
        signal.signal(number, previous)
        interrupt.happened = True
        stop()

    # A shell starts its background jobs with Ctrl-C ignored, and means them to stay so.
    if previous is not signal.SIG_IGN:
        signal.signal(number, handle)
    try:
        yield interrupt
    finally:
        signal.signal(number, previous)


def _interrupt() -> None:
    raise KeyboardInterrupt


def terminating_as_interrupt() -> AbstractContextManager[object]:
    """SIGTERM, with which a container or a CI job is stopped, then acts as Ctrl-C does."""
    if threading.current_thread() is not threading.main_thread():
        return nullcontext()
    return calling_on_interrupt(_interrupt, signal.SIGTERM)
