"""Text from users and from the network: reading it forgivingly, and showing it safely."""

import codecs
import os
import sys
from collections.abc import Callable, Sequence

MEBIBYTE = 1 << 20

# UTF-32 comes first: its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Spaces, and the joiners that Persian, Indic scripts and emoji need. Python escapes these too.
_PART_OF_TEXT = "\u00a0\u202f\u3000\u200c\u200d"


def printable(text: str) -> str:
    """The text with control and other invisible characters written as escapes."""
    if text.isprintable():
        return text
    return "".join(
        c if c.isprintable() or c in _PART_OF_TEXT else c.encode("unicode_escape").decode()
        for c in text
    )


def quoted(value: object) -> str:
    """A value for an error message: on one line, and cut short if it is long."""
    text = (
        repr(value) if not isinstance(value, int) or value.bit_length() < 256 else "a huge number"
    )
    return printable(text if len(text) <= 80 else f"{text[:76]}...{text[-1]}")


def plural(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"


def abridged(items: Sequence[str], most: int, separator: str = ", ") -> str:
    if len(items) <= most:
        return separator.join(items)
    return f"{separator.join(items[: most - 1])} and {len(items) - most + 1:,} more"


def _decode(data: bytes) -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    if encoding is None and len(data) > 1 and data[:2].count(0) == 1:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    if encoding:
        return data.decode(encoding, "replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def read_text(
    path: str | os.PathLike[str], kind: str, limit: int, error: Callable[[str], Exception]
) -> str:
    """A file, or standard input for "-", however it was encoded and whatever ends its lines."""
    label = printable(os.fspath(path))
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            data = file.read(limit + 1)
    except (OSError, ValueError, AttributeError) as problem:
        cause = getattr(problem, "strerror", None) or problem
        raise error(f"cannot read the {kind} {label}: {cause}") from None
    if len(data) > limit:
        raise error(f"the {kind} {label} is over the limit of {limit // MEBIBYTE} MiB")
    # Windows tools may end a file with Ctrl-Z.
    return _decode(data).replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")
