"""Standard output and error, which may be closed, full, or unable to encode a name."""

import io
import os
import sys
from typing import TextIO

from .._text import printable


def prepare() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, io.StringIO())
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def abandon(stream: TextIO) -> None:
    """Otherwise Python flushes the stream again on exit, complains, and exits 120."""
    null = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, stream.fileno())
    os.close(null)


def show(text: str) -> None:
    """On standard error, as it is. Having nowhere to say it changes no result."""
    try:
        print(text, end="", file=sys.stderr, flush=True)
    except OSError:
        abandon(sys.stderr)


def tell(line: str) -> None:
    show(f"{printable(line)}\n")
