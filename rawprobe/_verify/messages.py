"""What `verify` and its two agents say to each other: one JSON object a line.

An agent greets first. Each later line repeats the key that it was sent, so that output which was
made up or recorded beforehand is not taken for this run's.
"""

import json
import os
import select
from collections.abc import Callable
from typing import Any

from .. import __version__

PREFIX = b"rawprobe-agent "
GREETING = {"is": "hello", "version": __version__, "protocol": 1}
AS_SANDBOX, AS_WITNESS = "--as-sandbox", "--as-witness"

Message = dict[str, Any]
Outside = Callable[..., Message]
"""Tells `verify` the stage that has been reached, and returns what it says to do."""


class Dismissed(BaseException):
    """`verify` has closed its end, or has died."""


def encode(message: Message) -> bytes:
    return PREFIX + json.dumps(message, separators=(",", ":")).encode() + b"\n"


class Link:
    """An agent's end, on its standard input and output."""

    def __init__(self) -> None:
        self._key = None
        self._unread = bytearray()

    def fileno(self) -> int:
        return 0

    def send(self, message: Message) -> None:
        data = memoryview(encode({**message, "key": self._key}))
        try:
            while data:
                select.select([], [1], [])
                data = data[os.write(1, data) :]
        except OSError:
            raise Dismissed from None

    def is_readable(self, seconds: float | None = 0) -> bool:
        return b"\n" in self._unread or bool(select.select([0], [], [], seconds)[0])

    def receive(self) -> Message:
        while (end := self._unread.find(b"\n")) < 0:
            try:
                self.is_readable(None)
                data = os.read(0, 1 << 20)
            except OSError:
                data = b""
            if not data:
                raise Dismissed
            self._unread += data
        line = self._unread[len(PREFIX) : end]
        del self._unread[: end + 1]
        message: Message = json.loads(line)
        self._key = message["key"]
        return message

    def open(self) -> Message:
        """Greets, and returns the job."""
        self.send(GREETING)
        try:
            return self.receive()
        except Dismissed:
            self.send({"is": "deaf"})
            raise
