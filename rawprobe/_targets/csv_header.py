"""Finds the headings above a list or table of targets, and the columns that hold the targets.

A word such as "server" may also be a host's name, so it takes more evidence than "IP address".
"""

import csv
import enum
import re
from collections.abc import Sequence
from typing import NamedTuple

from .tokenize import split_words

ADDRESS = re.compile(r"[0-9]\.[0-9]+\.[0-9]+\.[0-9]|::|(?:[0-9a-fA-F]{1,4}:){7}")
ALIGNED = "  "

_DOTTED = re.compile(r"(?<![\w-])[\w-]++(?:\.[\w-]++)++\.?(?::[0-9-]++)?")
_BARE_NAME = re.compile("[A-Za-z][A-Za-z0-9_-]*")
_TOKEN = re.compile("IPs?(?![a-z])|IPv[46]|ipv[46]|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
MAX_TITLES = 10


class Holds(enum.IntEnum):
    """What a column holds. The earliest kind that a table has is the one to probe."""

    ADDRESSES = enum.auto()
    HOSTS = enum.auto()
    BLOCKS = enum.auto()
    LABELS = enum.auto()
    OTHER = enum.auto()


_WORDS = {
    Holds.ADDRESSES: "ip ipv4 ipv6 ipaddr ipaddress addr address adresse",
    Holds.HOSTS: "hostname fqdn host target domain dns destination endpoint",
    Holds.BLOCKS: "cidr subnet network range prefix",
    Holds.LABELS: "name server node device machine computer",
}
_HOLDS = {
    word + ending: holds
    for holds, words in _WORDS.items()
    for word in words.split()
    for ending in ("", "s", "es")
}
_NEVER_NAMES = {"hostname", "hostnames", "fqdn", "cidr", "hosts", "targets", "servers", "subnets"}
_NOT_TARGETS = "mac email mail hardware physical street mask netmask type id"
# Beside "IP" or "name", these still mean the host that the row is about.
_OWN_WORDS = (
    "management mgmt private public internal external primary secondary static lan wan v"
    " dest dst remote instance vm pod client"
)
_COMPANIONS = {"port", "description", "comment", "notes", "location", "owner", "role", "status"}
_RANGE_ENDS = (("start", "end"), ("first", "last"), ("from", "to"), ("begin", "end"))


class Heading(NamedTuple):
    position: int
    """Among the rows that were looked at; -1 for a table without headings."""
    cells: list[str]
    delimiter: str
    """Empty for a single column."""
    columns: list[int]
    spare_columns: list[int]
    """Host names, for a row that has no address."""
    is_certain: bool
    port_column: int | None = None


def split_cells(row: str, delimiter: str) -> list[str]:
    if delimiter in (" ", ALIGNED):
        return re.split(f"{delimiter}+", row.strip())
    return (
        next(csv.reader([row], delimiter=delimiter, skipinitialspace=True)) if delimiter else [row]
    )


def bare(cell: str) -> str:
    return " ".join(split_words(cell)).strip("\"'\u201c\u201d*` ")


def tokens(heading: str) -> list[str]:
    return [token.lower() for token in _TOKEN.findall(heading)]


def names_no_target(heading: str) -> bool:
    return any(word in _NOT_TARGETS.split() for word in tokens(heading))


def is_about_another(heading: str) -> bool:
    """Whether it may name some other host than the row's own, as "source ip" and "DNS" may."""
    words = tokens(heading)
    if words in (["dns", "name"], ["domain", "name"]):
        return False
    return any(
        word in ("dns", "domain") or not (word in _HOLDS or word in _OWN_WORDS.split())
        for word in words
    )


def holds(heading: str) -> Holds:
    words = tokens(heading)
    if _DOTTED.search(heading) or any(map(str.isdigit, words)) or names_no_target(heading):
        return Holds.OTHER
    kinds = [_HOLDS.get(word, Holds.OTHER) for word in words] or [Holds.OTHER]
    if Holds.OTHER not in kinds:
        return min(kinds)
    # Among unknown words: "Management IP" and "private_ip", but not the host "ip-gateway".
    is_phrase = not heading.islower() or " " in heading or "_" in heading
    if is_phrase and Holds.ADDRESSES in kinds:
        return Holds.ADDRESSES
    if " " in heading and not heading.islower() and {*words[-1:]} & {*_NEVER_NAMES, "list"}:
        return Holds.LABELS
    return Holds.OTHER


def _is_certain(heading: str) -> bool:
    kind = holds(heading)
    is_phrase = " " in heading and not heading.islower()
    return kind is Holds.ADDRESSES or (
        kind is not Holds.OTHER and (heading.lower() in _NEVER_NAMES or is_phrase)
    )


def is_plainly_target(cell: str) -> bool:
    return bool(ADDRESS.search(cell) or _DOTTED.fullmatch(cell))


def find_delimiter(row: str, below: Sequence[str]) -> str:
    if marks := [mark for mark in "\t;,|" if mark in row]:
        return max(marks, key=lambda mark: len(split_cells(row, mark)))
    if ALIGNED in row.strip():
        return ALIGNED
    words = row.split()
    # "ip hostname" heads two columns, and "IP Address" one.
    is_two = len({holds(word) for word in words}) > 1
    return " " if is_two and below and len(below[0].split()) == len(words) else ""


def _address_column(width: int, rows: list[list[str]]) -> list[int]:
    """For headings in words that are not known here."""
    if width < 2 or len(rows) < 2 or any(len(row) != width for row in rows):
        return []
    found = [n for n in range(width) if any(ADDRESS.search(row[n]) for row in rows)]
    return found if len(found) == 1 and all(ADDRESS.search(r[found[0]]) for r in rows) else []


def _ends(cells: Sequence[str]) -> list[int]:
    """The columns of a pair such as "Start IP" and "End IP"."""
    words = [[word for word in tokens(cell) if word not in _HOLDS] for cell in cells]
    for first, last in _RANGE_ENDS:
        if [first] in words and [last] in words:
            return [words.index([first]), words.index([last])]
    return []


def range_ends(heading: Heading) -> list[str]:
    return [heading.cells[n] for n in _ends(heading.cells) if n in heading.columns]


def _as_heading(rows: Sequence[str], position: int, delimiter: str) -> Heading | None:
    row, below = rows[position], rows[position + 1 :]
    delimiter = delimiter or find_delimiter(row, below)
    cells = [bare(cell) for cell in split_cells(row, delimiter)]
    named = [cell for cell in cells if cell]
    if not named or named[0].endswith(("[", ":", "=")) or any(map(is_plainly_target, named)):
        return None
    kinds = [holds(cell) for cell in cells]
    best = min(kinds)
    columns = [n for n, kind in enumerate(kinds) if kind is best is not Holds.OTHER]
    is_certain = any(map(_is_certain, named)) or bool(
        columns and _COMPANIONS.intersection(map(str.lower, named))
    )
    if _ends(cells) and below and len(ADDRESS.findall(below[0])) > 1 and not columns:
        return Heading(position, cells, delimiter, _ends(cells), [], is_certain=True)
    data = [[bare(cell) for cell in split_cells(each, delimiter)] for each in below]
    if not is_certain and (by_content := _address_column(len(cells), data)):
        columns = by_content
    elif not is_certain:
        values = [each[n] for each in data for n in columns if n < len(each) and each[n]]
        stands_out = len(named) == 1 and named[0].istitle() and all(map(str.islower, values))
        is_table = len(named) == 1 or all(len(each) == len(cells) for each in data)
        if not (values and is_table and (stands_out or all(map(is_plainly_target, values)))):
            return None
    hosts = [n for n, kind in enumerate(kinds) if kind is Holds.HOSTS and n not in columns]
    spare = [n for n in hosts if not is_about_another(cells[n])]
    is_list = len(cells) == 1 or len(named) == 1 == columns[0] + 1
    return Heading(position, cells, "" if is_list else delimiter, columns, spare, is_certain)


def could_be_names(row: str) -> bool:
    return all(map(_BARE_NAME.fullmatch, split_words(bare(row))))


def _is_lower_name(row: str) -> bool:
    return row.islower() and bool(_BARE_NAME.fullmatch(bare(row)))


def find_heading(rows: Sequence[str], delimiter: str = "") -> Heading | None:
    """`rows` are the first that are neither blank nor comments. Above a heading are titles."""
    found, are_titles = [], True
    for position, row in enumerate(rows[: MAX_TITLES + 1]):
        if ADDRESS.search(row) or all(map(_DOTTED.fullmatch, split_words(bare(row)))):
            break
        heading = _as_heading(rows, position, delimiter)
        # Above one column, a word in lower case is likelier a host than a title.
        is_plain = heading and (heading.delimiter or not any(map(_is_lower_name, rows[:position])))
        if heading and (are_titles or (heading.is_certain and is_plain)):
            found.append(heading)
        is_prose = " " in bare(row) and not row.islower() and not row.isupper()
        are_titles &= is_prose or not could_be_names(row)
    # A title may read like a heading too, but the real one is wider, or else lower.
    return max(found, key=lambda h: (bool(h.delimiter), h.is_certain, h.position), default=None)
