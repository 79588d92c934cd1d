"""Keys typed at a live view: none is echoed into it, and `q` ends it."""

import contextlib
import os
import select
import termios
import tty
from collections.abc import Iterator

from .._net import cancellation

_STDIN = 0


def _is_ours() -> bool:
    """A background job that touches the terminal's modes is stopped."""
    try:
        return os.tcgetpgrp(_STDIN) == os.getpgrp()
    except OSError:
        return False


def _was_q_typed() -> bool:
    has_keys = select.select([_STDIN], [], [], 0)[0] and _is_ours()
    return bool(has_keys) and b"q" in os.read(_STDIN, 1024).lower()


@contextlib.contextmanager
def quitting_on_q() -> Iterator[None]:
    """Any wait inside raises `cancellation.Cancelled` once it is typed."""
    if not _is_ours():
        yield
        return
    modes = termios.tcgetattr(_STDIN)
    token = cancellation.is_requested.set(_was_q_typed)
    try:
        tty.setcbreak(_STDIN, termios.TCSANOW)
        yield
    finally:
        cancellation.is_requested.reset(token)
        if _is_ours():
            termios.tcsetattr(_STDIN, termios.TCSAFLUSH, modes)
