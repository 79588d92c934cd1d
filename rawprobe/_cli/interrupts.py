"""Signals as requests to stop, for commands that must finish what they are printing."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager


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


@contextmanager
def terminating_as_interrupt() -> Iterator[None]:
    """SIGTERM and SIGHUP, which end a container or a terminal, then act as Ctrl-C does."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGHUP):
                stack.enter_context(calling_on_interrupt(_interrupt, number))
        yield
