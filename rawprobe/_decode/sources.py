"""What `rawprobe decode` was given: hex, or a file or stream of hex or a capture."""

import contextlib
import gzip
import io
import json
import os
import re
import sys
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from .._errors import OptionError
from .._packet.errors import PacketError
from .._text import MEBIBYTE, file_label, plural, quoted
from . import captures, hex_text, links

_MAX_TEXT = 4 * MEBIBYTE
_GZIP = b"\x1f\x8b"
_LIKE_A_PATH = re.compile(r"[\w~./-]*[./][\w./-]*")


class DecodedFrame(NamedTuple):
    frame: bytes
    time: float | None
    found: links.Unframed
    is_captured: bool = False


class _Rewound(io.RawIOBase):
    """A stream with its first bytes put back, since a pipe cannot seek."""

    def __init__(self, start: bytes, rest: io.BufferedReader) -> None:
        self.start, self.rest = start, rest

    def read(self, size: int = -1) -> bytes:
        data, self.start = self.start[:size], self.start[size:]
        return data or self.rest.read1(size)


def _from_text(text: str, link: str | None) -> Iterator[DecodedFrame]:
    is_empty = True
    for frame in hex_text.frames_in(text):
        is_empty = False
        yield DecodedFrame(frame, None, links.unframe(frame, link) if link else links.guess(frame))
    if is_empty:
        raise PacketError("it holds no hex")


def _from_file(path: str, link: str | None) -> Iterator[DecodedFrame]:
    with opened(path) as (stream, start):
        if captures.is_capture(start):
            for frame in captures.frames_in(stream.read, start):
                found = links.unframe(frame.data, link or links.link_name(frame.link_type))
                yield DecodedFrame(frame.data, frame.time, found, is_captured=True)
            return
        data = start + stream.read(_MAX_TEXT)
    text = data.decode(json.detect_encoding(data), "replace")
    if "\0" in text:
        raise PacketError("it is neither text nor a pcap or pcapng file; for raw bytes, use xxd")
    if len(data) > _MAX_TEXT:
        raise PacketError(f"it is over the limit of {_MAX_TEXT // MEBIBYTE} MiB of text")
    yield from _from_text(text, link)


@contextlib.contextmanager
def opened(path: str) -> Iterator[tuple[BinaryIO | gzip.GzipFile, bytes]]:
    """The file, unzipped if need be, and its first bytes. What goes wrong is a PacketError."""
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            start = file.read(captures.MAGIC_SIZE)
            if not start.startswith(_GZIP):
                yield file, start
                return
            with gzip.GzipFile(fileobj=_Rewound(start, file)) as unzipped:
                yield unzipped, unzipped.read(captures.MAGIC_SIZE)
    except EOFError:
        raise PacketError("it is cut short") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise PacketError(f"its compression is damaged: {error}") from None
    except OSError as error:
        raise PacketError(error.strerror or str(error)) from None


def entries(words: list[str], link: str | None) -> Iterator[DecodedFrame]:
    """An OptionError says what could not be read, after every entry that could."""
    is_file = [
        word == "-" or os.path.lexists(word) or _LIKE_A_PATH.fullmatch(word) for word in words
    ]
    if len(words) > 1 and all(is_file):
        raise OptionError(f"give one file at a time, not {quoted(words)}")
    path = words[0] if len(words) == 1 and is_file[0] else None
    if path == "-" and sys.stdin is None:
        raise OptionError("cannot read standard input: it is closed")
    count = 0
    try:
        for entry in _from_file(path, link) if path else _from_text(" ".join(words), link):
            count += 1
            yield entry
    except PacketError as error:
        subject = file_label(path) if path else "the argument, which names no file"
        after = f" after {plural(count, 'packet')}" if count else ""
        raise OptionError(f"cannot read {subject}{after}: {error}") from None
