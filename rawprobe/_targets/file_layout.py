"""The words of a target file that stand for targets, in a list, a table or a hosts file.

Punctuation is dropped freely. Anything else that is passed over gets a note.
"""

import csv
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from .._errors import TargetError
from .._text import abridged, plural, quoted
from .._text_file import TextFile
from . import csv_columns, csv_header
from .csv_header import ADDRESS, Heading, Holds
from .endpoints import TableEndpoint
from .punctuation import COMMENT, RULER, target_words, uncommented, unquoted
from .tokenize import split_words

Batch = tuple[Iterable[int], list[str]]
"""Words, and the line of each."""

_BLOCK = 1 << 16
_ROWS_LOOKED_AT = 40
_ONE_WORD_A_LINE = re.compile(r"(?:[0-9A-Za-z][0-9A-Za-z.:/_-]*+(?<!:)\n)++")
_NO_VALUE = {"", "-", "--", "n/a", "#n/a", "none", "<none>", "null"}
_NOT_HOSTS = re.compile(r"\s(?:ip6-(?:localnet|mcastprefix|all\w+)|broadcasthost)\b")


def _is_address_then_names(row: str) -> bool:
    first, *others = split_words(row) or [""]
    return bool(ADDRESS.search(first) and others) and not any(
        ADDRESS.search(word) or word == "-" for word in others
    )


def _with_ports(words: list[str], cells: Sequence[str], heading: Heading) -> list[str]:
    if heading.port_column is None:
        return words
    cell = "".join(cells[heading.port_column : heading.port_column + 1])
    # pandas writes 80 as 80.0 once a column has an empty cell.
    ports = re.sub(r"^([0-9]+)\.00?$", r"\1", unquoted(cell))
    if ports.lower() in _NO_VALUE:
        return words
    return [TableEndpoint.of(word, ports) for word in words]


def _heading_of(
    rows: Sequence[str], delimiter: str, columns: Sequence[str], reads_ports: bool
) -> Heading | None:
    heading: Heading | None
    if columns and rows:
        heading = csv_columns.chosen_heading(rows, delimiter, columns)
    elif heading := csv_header.find_heading(rows, delimiter):
        heading = heading._replace(port_column=csv_columns.port_column(heading.cells))
    return heading._replace(port_column=None) if heading and not reads_ports else heading


class TargetList:
    """`line` is where reading has got to. `columns` are those that the user chose."""

    def __init__(
        self, file: TextFile, path: str, columns: Sequence[str], reads_ports: bool
    ) -> None:
        self.line = 1
        self._is_chosen = bool(columns)
        self._file = file
        self._start = 0
        self._skipped: list[int] = []
        self._top = self._first_rows()
        rows = [uncommented(row) or row for row in self._top.values()]
        delimiter = ""
        if rows and (declared := re.fullmatch(r'"?sep=([,;|\t])[",;]*', rows[0], re.IGNORECASE)):
            delimiter, self._start = declared[1], next(iter(self._top))
            del rows[0], self._top[self._start]
        self._rows = rows
        self._heading = _heading_of(rows, delimiter, columns, reads_ports)
        if self._heading and self._heading.cells:
            self._start = list(self._top)[self._heading.position]
        self._has_columns = len(rows) > 1 and all(map(_is_address_then_names, rows))
        self._is_hosts_file = self._has_columns and (
            os.path.basename(path) == "hosts"
            or any(re.match(r"\s*(?:127\.0\.0\.1|::1)\s+localhost\b", row) for row in rows)
        )

    def _first_rows(self) -> dict[int, str]:
        def says_something(row: str) -> bool:
            # In "#,address,name" the first column numbers the rows.
            is_heading = row[:2] in ("#,", "#;") and not ADDRESS.search(row)
            said = row if is_heading else uncommented(row)
            return bool(csv_header.bare(said.replace('"', ""))) and not RULER.fullmatch(said)

        rows = enumerate(self._file.open().read(_BLOCK).split("\n"), 1)
        kept = (each for each in rows if says_something(each[1]))
        return dict(itertools.islice(kept, _ROWS_LOOKED_AT))

    def _blocks(self, stream: TextIO) -> Iterator[str]:
        """Whole lines, or a part of a very long one that ends between two targets."""
        rest = ""
        while more := stream.read(_BLOCK):
            text = rest + more
            end = text.rfind("\n") + 1
            if not end and (comment := COMMENT.search(text)):
                rest = text[: comment.end()]
                continue
            if not end and len(text) >= _BLOCK:
                gap = re.match(r"(?s).*(?:[,;]|\w\s+(?=\w))", text)
                if not gap:
                    raise TargetError(f"{quoted(text)} is too long to be a target")
                end = gap.end()
            yield text[:end]
            rest = text[end:]
        yield rest

    def _list(self, stream: TextIO) -> Iterator[Batch]:
        number = self.line
        repeated = self._top[self._start].strip() if self._heading else None
        for block in self._blocks(stream):
            is_simple = _ONE_WORD_A_LINE.fullmatch(block) and not re.search(r"\.\n", block)
            if is_simple and not (repeated and f"{repeated}\n" in block):
                words = block.split()
                yield range(number, number + len(words)), words
            else:
                for self.line, row in enumerate(block.split("\n"), number):
                    if row.strip(" \t\ufeff") != repeated and (words := self._row(row)):
                        yield itertools.repeat(self.line), words
            self.line = number = number + block.count("\n")

    def _row(self, row: str) -> list[str]:
        if not (self._is_hosts_file and _is_address_then_names(entry := uncommented(row))):
            return target_words(row)
        if _NOT_HOSTS.search(entry):
            self._skipped.append(self.line)
            return []
        return target_words(entry)[:1]

    def _records(self, stream: TextIO, heading: Heading) -> Iterator[list[str]]:
        def rows() -> Iterator[str]:
            for number in itertools.count(self._start + 1):
                if not (row := stream.readline(_BLOCK)):
                    return
                self.line = number
                if len(row) == _BLOCK:
                    raise TargetError("the row is too long")
                if not (RULER.fullmatch(row) or row.lstrip().startswith(("# ", "//"))):
                    yield row

        if heading.delimiter in (" ", csv_header.ALIGNED):
            for row in filter(str.strip, map(uncommented, rows())):
                cells = csv_header.split_cells(row, heading.delimiter)
                if len(cells) < len(heading.cells):
                    raise TargetError("a cell is missing, so the columns cannot be told apart")
                yield cells
            return
        padded = re.compile(rf'(?<=")[ \x1a]+(?={re.escape(heading.delimiter)}|$)')
        tidied = (padded.sub("", row) for row in rows())
        try:
            # Strictly, or a quote that is never closed would swallow the rows below it.
            yield from csv.reader(
                tidied, delimiter=heading.delimiter, skipinitialspace=True, strict=True
            )
        except csv.Error:
            raise TargetError(
                "a quote in this row or above it is not closed, or is closed in mid-cell"
            ) from None

    def _table(self, stream: TextIO, heading: Heading) -> Iterator[Batch]:
        for cells in self._records(stream, heading):
            shown = [csv_header.bare(cell.replace("\x1a", "")) for cell in cells]
            if not any(shown) or shown == heading.cells:
                continue
            # A comment, unless it is a row's number or a spreadsheet's error.
            if re.match(r"#(?!N/A|[0-9]+$)", shown[0]):
                self._skipped += [self.line] * (0 not in heading.columns and len(cells) > 1)
                continue
            if heading.cells and any(shown[len(heading.cells) :]):
                raise TargetError("the row has more cells than there are headings")
            for columns in (heading.columns, heading.spare_columns):
                chosen = [
                    n for n in columns if n < len(cells) and shown[n].lower() not in _NO_VALUE
                ]
                words = [
                    w for n in chosen for row in cells[n].split("\n") for w in target_words(row)
                ]
                if words:
                    yield itertools.repeat(self.line), _with_ports(words, cells, heading)
                    break
            else:
                self._skipped.append(self.line)

    def _refuse_unclear(self, heading: Heading) -> None:
        if ends := csv_header.range_ends(heading):
            raise TargetError(
                f"{' and '.join(map(quoted, ends))} hold the ends of ranges;"
                " join them in one column, as first-last"
            )
        csv_columns.refuse_ambiguous(heading, self._rows[heading.position + 1 :])

    def batches(self) -> Iterator[Batch]:
        stream = self._file.open()
        for _ in range(self._start):
            stream.readline()
        self.line, self._skipped = self._start + 1, []
        if self._heading and self._heading.delimiter:
            if not self._is_chosen:
                self.line = self._start
                self._refuse_unclear(self._heading)
            return self._table(stream, self._heading)
        return self._list(stream)

    def advice(self, word: str) -> str:
        """To follow the refusal of a word in the current line."""
        row = self._top.get(self.line, "")
        if self._heading or "://" in row:
            return ""
        words = split_words(uncommented(row))
        is_before_number = len(words) > 1 and ADDRESS.search(word) and words[1].isdecimal()
        if is_before_number or (word.isdecimal() and len(words) > 1):
            return "; write a port as host:port, or choose columns by number, as in --column 1:2"
        if ADDRESS.search(word):
            return ""
        if re.match(r"\s*\[\[?(?:deny|allow)\]", row):
            return "; this looks like a policy, which `rawprobe check` reads"
        if ADDRESS.search(row) and len(split_words(row)) > 1 and word.isprintable():
            return "; put # before a remark, or choose a table's column by number with --column"
        return "; put # before a line that is a title" if len(split_words(row)) > 1 else ""

    def _heading_notes(self, heading: Heading) -> Iterator[str]:
        if not heading.cells:
            return
        for number, row in list(self._top.items())[: heading.position]:
            yield f"line {number}, {quoted(csv_header.bare(row))}, is skipped as a title"
        if not heading.delimiter:
            yield f"line {self._start}, {quoted(heading.cells[0])}, is skipped as a heading"
            return
        read = [quoted(heading.cells[n]) for n in heading.columns]
        used = [*heading.columns, heading.port_column]
        if heading.port_column is not None:
            read.append(f"with ports under {quoted(heading.cells[heading.port_column])}")
        others = [quoted(cell) for n, cell in enumerate(heading.cells) if cell and n not in used]
        unread = f", and not {abridged(others, 6)}" if others else ""
        yield f"line {self._start} holds headings; the targets are under {', '.join(read)}{unread}"

    def notes(self) -> Iterator[str]:
        """Complete once the batches have been read."""
        rows = [uncommented(row) for row in self._top.values()]
        if self._heading:
            yield from self._heading_notes(self._heading)
        elif self._is_hosts_file:
            yield "this is a hosts file, so its addresses are probed and its names are not"
        elif self._has_columns:
            yield (
                "the words beside each address are looked up as names; to probe one column only,"
                " choose it by number with --column"
            )
        elif len(rows) > 1 and not re.search("[.:]", rows[0]):
            first = csv_header.bare(rows[0])
            is_odd = not first.islower() and all(map(ADDRESS.search, rows[1:]))
            if is_odd or csv_header.holds(first) is not Holds.OTHER:
                place = f"line {next(iter(self._top))}, {quoted(first)},"
                yield f"{place} is looked up; put # before it if it is a title"
        if self._skipped:
            lines = abridged([str(number) for number in self._skipped], 6)
            yield f"skipped {plural(len(self._skipped), 'line')} with no target: {lines}"
