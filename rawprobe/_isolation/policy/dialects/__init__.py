"""Allow lists in the formats of other programs."""

from typing import NamedTuple

from ...._errors import PolicyError
from ...._text import MEBIBYTE, quoted, read_text


class ImportedList(NamedTuple):
    """An allow list as SPECs, and what could not be carried over."""

    only: list[str]
    deny: list[str]
    notes: list[str]


def read_allow_list(spec: str) -> ImportedList:
    """Reads DIALECT:FILE."""
    dialect, _, path = spec.partition(":")
    if dialect != "list":
        raise PolicyError(f"there is no dialect {quoted(dialect)}")
    lines = read_text(path, "allow list", MEBIBYTE, PolicyError).splitlines()
    return ImportedList(
        [text for line in lines if (text := line.partition("#")[0].strip())], [], []
    )
