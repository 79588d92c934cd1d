"""The columns of a table to read: those that the user chose, or a refusal if it is not plain."""

from collections.abc import Sequence

from .._errors import TargetError
from .._text import abridged, quoted
from .csv_header import (
    ADDRESS,
    MAX_TITLES,
    Heading,
    Holds,
    bare,
    find_delimiter,
    find_heading,
    holds,
    is_about_another,
    is_plainly_target,
    names_no_target,
    split_cells,
    tokens,
)

_BESIDE_PORT = {"tcp", "udp", "service", "destination", "dest", "dst", "target", "remote", "number"}


class NoSuchColumnError(TargetError):
    """The file lacks a column that was chosen."""


def _listing(cells: Sequence[str]) -> str:
    return abridged([quoted(cell) for cell in cells if cell], 8)


def port_column(cells: Sequence[str]) -> int | None:
    """Not "switch port" or "source port", and neither of two."""
    words = [set(tokens(cell)) - _BESIDE_PORT for cell in cells]
    found = [n for n, each in enumerate(words) if each in ({"port"}, {"ports"})]
    return found[0] if len(found) == 1 else None


def refuse_ambiguous(heading: Heading, below: Sequence[str]) -> None:
    """A column such as "gateway ip" is read only where no other could hold the targets."""
    cells = heading.cells
    doubtful = [n for n in heading.columns if is_about_another(cells[n])]
    if not doubtful:
        return
    rows = [[bare(cell) for cell in split_cells(row, heading.delimiter)] for row in below]

    def could_hold_targets(column: int) -> bool:
        kind, values = holds(cells[column]), [row[column] for row in rows if column < len(row)]
        if kind is Holds.OTHER:
            return not names_no_target(cells[column]) and any(map(ADDRESS.search, values))
        return kind is not Holds.LABELS or any(map(is_plainly_target, values))

    rivals = [cell for n, cell in enumerate(cells) if n in doubtful or could_hold_targets(n)]
    if len(rivals) > 1:
        raise TargetError(
            f"the table is ambiguous, since the targets could be under any of {_listing(rivals)};"
            " choose with --column"
        )


def _position(name: str, cells: Sequence[str]) -> int | None:
    found = [n for n, cell in enumerate(cells) if cell and cell.casefold() == bare(name).casefold()]
    if len(found) > 1:
        raise TargetError(f"several columns are headed {quoted(name)}; give --column a number")
    if found:
        return found[0]
    is_number = name.isdecimal() and len(name) < 6 and 0 < int(name) <= len(cells)
    return int(name) - 1 if is_number else None


def _with_columns(heading: Heading, cells: Sequence[str], names: Sequence[str]) -> Heading | None:
    """None unless each name, which may be HOST:PORT, is among the cells."""
    columns, port = [], port_column(cells)
    for name in names:
        if (column := _position(name, cells)) is None:
            host, _, ports = name.rpartition(":")
            column, port = _position(host, cells), _position(ports, cells)
            if column is None or port is None:
                return None
        columns.append(column)
    unique = list(dict.fromkeys(columns))
    return heading._replace(columns=unique, spare_columns=[], port_column=port)


def chosen_heading(rows: Sequence[str], delimiter: str, names: Sequence[str]) -> Heading:
    """The first row with these headings. Columns that are chosen by number need none."""
    if all(name.replace(":", "", 1).isdecimal() for name in names):
        heading = find_heading(rows, delimiter)
        if not heading:
            delimiter = delimiter or find_delimiter(rows[0], []) or " "
            heading = Heading(-1, [], delimiter, [], [], is_certain=True)
        width = max(len(split_cells(row, heading.delimiter)) for row in rows)
        if chosen := _with_columns(heading, heading.cells or [""] * width, names):
            return chosen
        raise NoSuchColumnError(
            f"there is no column {_listing(names)}; they are numbered from 1 to"
            f" {len(heading.cells) or width}"
        )
    for position, row in enumerate(rows[: MAX_TITLES + 1]):
        likely = delimiter or find_delimiter(row, rows[position + 1 :])
        for mark in [likely] if likely else ["", " "]:
            cells = [bare(cell) for cell in split_cells(row, mark)]
            heading = Heading(position, cells, mark, [], [], is_certain=True)
            if chosen := _with_columns(heading, cells, names):
                return chosen
    found = find_heading(rows, delimiter)
    known = f"the headings are {_listing(found.cells)}" if found else "give its number instead"
    raise NoSuchColumnError(f"there is no column {_listing(names)}; {known}")
