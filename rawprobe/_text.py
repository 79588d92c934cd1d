"""Text from users and from the network: showing it safely, and in a few words."""

import os
from collections.abc import Collection, Sequence

MEBIBYTE = 1 << 20
UNDECODABLE = "\ufffd"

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


def file_label(path: str | os.PathLike[str]) -> str:
    return "standard input" if path == "-" else printable(os.fspath(path))


def suggestion(word: str, known: Collection[str]) -> str:
    import difflib

    close = difflib.get_close_matches(word.lower(), list(known), 1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(known)}"
