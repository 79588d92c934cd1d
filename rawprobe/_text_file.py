"""Reads a text file however it was saved, up to a limit."""

import io
import json
import os
import sys
from collections.abc import Callable

from ._text import MEBIBYTE, file_label

_NOT_TEXT = (
    (b"PK\x03\x04", "a spreadsheet, a document or a ZIP archive"),
    (b"\xd0\xcf\x11\xe0", "an Excel or Word file"),
    (b"%PDF-", "a PDF document"),
    (b"{\\rtf", "rich text"),
    ((b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"), "compressed"),
)
_CHUNK = 1 << 16


def _read_at_most(file: io.FileIO, limit: int) -> bytes | None:
    """None if there is more, even where memory would run out before the limit does."""
    size = 0
    if os.fstat(file.fileno()).st_size > limit:
        return None
    kept: io.BytesIO | None = io.BytesIO()
    while chunk := os.read(file.fileno(), _CHUNK):
        if (size := size + len(chunk)) > limit:
            return None
        try:
            if kept:
                kept.write(chunk)
        except MemoryError:
            kept = None
    if kept is None:
        raise MemoryError
    return kept.getvalue()


class TextFile:
    """A file, or standard input for "-", in UTF-8, UTF-16 or UTF-32, with any line ending.

    Bytes that cannot be decoded become UNDECODABLE, so that they matter only where they are read.
    It is held as bytes, since one emoji would make a string of it four times the size.
    """

    def __init__(
        self, path: str | os.PathLike[str], kind: str, limit: int, error: Callable[[str], Exception]
    ) -> None:
        subject = f"the {kind} {'on ' * (path == '-')}{file_label(path)}"
        try:
            with io.FileIO(sys.stdin.fileno() if path == "-" else path, "r", path != "-") as file:
                data = _read_at_most(file, limit)
        except (OSError, ValueError, AttributeError) as problem:
            cause = getattr(problem, "strerror", None) or problem
            raise error(f"cannot read {subject}: {cause}") from None
        if data is None:
            raise error(f"{subject} is over the limit of {limit // MEBIBYTE} MiB")
        for marks, what in _NOT_TEXT:
            if data.startswith(marks):
                raise error(f"{subject} is {what}; save it as plain text")
        self._data, self._encoding = data, json.detect_encoding(data)
        start, is_binary, _ = self.open().read(1024).partition("\0")
        if is_binary:
            line = start.count("\n") + 1
            raise error(
                f"{subject} has a NUL byte in line {line}, so it is binary or mixes encodings;"
                " save it as plain text"
            )

    def open(self) -> io.TextIOWrapper:
        """From the start, with every line ending as a newline."""
        return io.TextIOWrapper(io.BytesIO(self._data), self._encoding, "replace")


def read_text(
    path: str | os.PathLike[str], kind: str, limit: int, error: Callable[[str], Exception]
) -> str:
    # Windows tools may end a file with Ctrl-Z.
    return TextFile(path, kind, limit, error).open().read().removesuffix("\x1a")
