"""Hex as people paste it: bare digits with any separators, or a dump with offsets."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from .._packet.errors import PacketError
from .._text import quoted
from .links import guess, is_exactly_one

_LONGEST_REPEAT = 1 << 18
_LONGEST_LINE = 1 << 20

_DUMP_LINE = re.compile(r"\s*(?:0x)?([0-9a-f]{4,8})(:?)(?:\s+(.*))?", re.IGNORECASE)
_GROUP = re.compile(r"\s*((?:[0-9a-f]{2})+)(?!\S)", re.IGNORECASE)
_NOT_SHOWN = re.compile(r"[^!-~]|\.")
_WORD = re.compile(r"[^\s,:;\-_'\"`\[\]{}()]+")
_PREFIX = re.compile(r"0x|\\x", re.IGNORECASE)
_DIGITS = re.compile(r"[0-9a-f]+", re.IGNORECASE)
# Comments, and the declaration that starts an array in C.
_COMMENT = re.compile(r"/\*.*?(?:\*/|$)|(?://|#).*|^[\w\s\[\]]*+=")


class _Row(NamedTuple):
    line: int
    offset: str
    has_colon: bool
    groups: list[str]


def _is_text_column(text: str, groups: list[str]) -> bool:
    """Tools differ in how they show spaces and what cannot be printed, so those are left out."""
    shown = _NOT_SHOWN.sub("", bytes.fromhex("".join(groups)).decode("latin-1"))
    return _NOT_SHOWN.sub("", text) in (shown, f"|{shown}|", f">{shown}<")


def _hex_column(text: str) -> list[str]:
    """The groups of digits at the start, without a text column that happens to look like hex."""
    groups: list[str] = []
    at = 0
    while found := _GROUP.match(text, at):
        groups.append(found[1])
        at = found.end()
        rest = text[at:]
        is_apart = rest.startswith(("  ", "\t")) or not _GROUP.match(rest)
        if len(groups) <= 64 and is_apart and rest and _is_text_column(rest, groups):
            break
    return groups


def _row(number: int, line: str) -> _Row | None:
    # No dump has rows this long, and the search for their text column would be slow.
    found = _DUMP_LINE.fullmatch(line.rstrip()) if len(line) < 2000 else None
    if not found:
        return None
    offset, colon, rest = found.groups("")
    groups = _hex_column(rest)
    return _Row(number, offset, bool(colon), groups) if groups or not rest else None


def _starts_dump(row: _Row) -> bool:
    """Bare hex can start with 0000 too, but then its groups are all of one width."""
    if row.has_colon or not row.groups:
        return bool(row.groups)
    return not int(row.offset, 16) and len(row.groups[0]) != len(row.offset)


def _dumped(lines: list[str], rows: Iterable[_Row], first: _Row) -> Iterator[bytes]:
    # With no options, hexdump prints little-endian words; od counts in octal.
    is_old_style = len(first.offset) == 7 and not first.has_colon
    is_swapped = is_old_style and len(first.groups[0]) == 4
    radix = 8 if is_old_style and not is_swapped else 16
    data, previous, start = bytearray(), b"", int(first.offset, 16)
    for row in chain([first], rows):
        offset = int(row.offset, radix if row.offset.strip("01234567") == "" else 16) - start
        # Another width is some other number, unless the offsets have outgrown theirs.
        if len(row.offset) != len(first.offset) and offset != len(data):
            continue
        if data and not offset and row.groups:
            yield bytes(data)
            data.clear()
        if lines[row.line - 2].strip() == "*" and previous and offset <= _LONGEST_REPEAT:
            data += previous * ((offset - len(data)) // len(previous))
        if is_swapped and not row.groups and offset == len(data) - 1:
            del data[-1]
        if offset != len(data):
            raise PacketError(
                f"line {row.line} is at offset {row.offset}, but {len(data):,} bytes come before"
                " it: a line is missing or damaged"
            )
        order = -1 if is_swapped else 1
        previous = b"".join(bytes.fromhex(group)[::order] for group in row.groups)
        data += previous
    yield bytes(data)


def _bare_line(line: str, place: str) -> str:
    if len(line) > _LONGEST_LINE:
        raise PacketError(f"the text{place} has over {_LONGEST_LINE:,} characters in one line")
    words = _WORD.findall(_COMMENT.sub(" ", line))
    parts = [part for word in words for part in _PREFIX.split(word) if part]
    if wrong := next((part for part in parts if not _DIGITS.fullmatch(part)), None):
        raise PacketError(f"{quoted(wrong)}{place} is not hex")
    # Where each byte stands alone, some tools drop its leading zero. Spaces prove nothing.
    is_listed = all(len(part) <= 2 for part in parts) and re.search("[:,xX]", line)
    return "".join(part.zfill(2) if is_listed else part for part in parts)


def _whole_bytes(digits: str) -> bytes:
    if len(digits) % 2:
        raise PacketError(f"there are {len(digits):,} hex digits, an odd number: one is missing")
    return bytes.fromhex(digits)


def _is_a_packet(digits: str) -> bool:
    packet = None if len(digits) % 2 else guess(bytes.fromhex(digits)).packet
    return packet is not None and not packet.problem and is_exactly_one(packet)


def _bare(lines: list[str]) -> Iterator[bytes]:
    """Blank lines part packets, and so do line ends where a line is a packet by itself."""
    rows = [
        _bare_line(line, f" in line {number}" if len(lines) > 1 else "")
        for number, line in enumerate(lines, 1)
    ]
    paragraphs = [text.split() for text in "\n".join(rows).split("\n\n") if text.strip()]
    if len(paragraphs) > 1 and not _is_a_packet("".join(paragraphs[0])):
        is_double_spaced = all(len(paragraph) == 1 for paragraph in paragraphs)
        paragraphs = [[row for row in rows if row]] if is_double_spaced else paragraphs
    for paragraph in paragraphs:
        is_one_a_line = any(map(_is_a_packet, paragraph[:2]))
        yield from map(_whole_bytes, paragraph if is_one_a_line else ["".join(paragraph)])


def _python_bytes(text: str) -> bytes:
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(text)
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        value = None
    if not isinstance(value, bytes):
        raise PacketError(f"{quoted(text)} is not a whole Python bytes literal")
    return value


def frames_in(text: str) -> Iterator[bytes]:
    text = text.strip("\ufeff\x1a")
    if text.lstrip().startswith(("b'", 'b"')) and len(text) <= _LONGEST_LINE:
        return iter([_python_bytes(text.strip())])
    lines = [
        "" if line.startswith("```") else line for line in re.split(r"\r\n?|\n", text.rstrip())
    ]
    rows = (row for number, line in enumerate(lines, 1) if (row := _row(number, line)))
    first = next(filter(_starts_dump, rows), None)
    return _dumped(lines, rows, first) if first else _bare(lines)
