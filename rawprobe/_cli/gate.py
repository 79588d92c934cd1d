"""Hands the process over to a workload, as if rawprobe had never been there."""

import contextlib
import os
import signal
import sys
from typing import NoReturn

from .._errors import OptionError
from .._text import quoted


def find_program(name: str) -> None:
    """Before the check, so that a typing slip does not wait for the probes."""
    folders = [""] if "/" in name else os.get_exec_path()
    for path in (os.path.join(folder, name) for folder in folders):
        if os.path.isfile(path) and os.access(path, os.X_OK):
            return
    raise OptionError(f"cannot run {quoted(name)}: there is no such executable")


def _original_environment() -> dict[bytes, bytes]:
    environment = dict(os.environb)
    # In the C locale, Python adds LC_CTYPE for itself (PEP 538).
    with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as file:
        if b"\0LC_CTYPE=" not in b"\0" + file.read():
            environment.pop(b"LC_CTYPE", None)
    return environment


def become(command: list[str]) -> NoReturn:
    """Every descriptor of ours is closed, or closes on exec. Inherited ones pass through."""
    sys.stdout.flush()
    sys.stderr.flush()
    # Python ignores these, and an ignored signal stays so across exec.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, _original_environment())
    except OSError as error:
        raise OptionError(f"cannot run {quoted(command[0])}: {error.strerror}") from None
