"""Reads the targets of a file, with errors that name the line."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import SupportsIndex

from .._errors import OptionError, TargetError
from .._integers import as_integer
from .._text import MEBIBYTE, file_label, quoted
from .._text_file import TextFile
from .csv_columns import NoSuchColumnError
from .endpoints import PortsFrom, without_prefix
from .exclusions import ANY_ZONE
from .file_layout import Batch, TargetList
from .syntax import Target, missing_port, parse_target, parse_words, too_many, with_notes
from .types import FileTargets

MAX_FILE_BYTES = 64 * MEBIBYTE


def _size_of(word: str, default_zone: str) -> int:
    """Quicker than parsing, for the usual words. One that is no target counts as 1."""
    base, _, prefix = word.partition("/")
    if prefix.isdecimal() and len(prefix) < 4:
        return 1 << max(0, (128 if ":" in base else 32) - int(prefix))
    if "-" not in word or not (word[0].isdigit() or ":" in word):
        return 1
    try:
        return parse_target(word, default_zone).size
    except TargetError:
        return 1


class _Reader:
    def __init__(
        self,
        path: str,
        columns: Sequence[str],
        *,
        reads_ports: bool = False,
        strip_prefix: bool = False,
        needs_columns: bool = True,
    ) -> None:
        file = TextFile(path, "target file", MAX_FILE_BYTES, TargetError)
        self._label = file_label(path)
        self._strip_prefix = strip_prefix
        self._word = ""
        self._first_widened, self._widened = "", 0
        try:
            self._listed = TargetList(file, path, columns, reads_ports)
        except TargetError as error:
            if needs_columns or not isinstance(error, NoSuchColumnError):
                raise TargetError(f"{self._label}: {error}") from None
            self._listed = TargetList(file, path, (), reads_ports)

    @contextlib.contextmanager
    def _naming_the_line(self) -> Iterator[None]:
        try:
            yield
        except TargetError as error:
            advice = self._listed.advice(self._word) if self._word else ""
            raise TargetError(f"{self._label}, line {self._listed.line}: {error}{advice}") from None

    def _batches(self) -> Iterator[Batch]:
        for lines, words in self._listed.batches():
            yield lines, list(map(without_prefix, words)) if self._strip_prefix else words

    def words(self) -> Iterator[str]:
        for lines, words in self._batches():
            for self._listed.line, self._word in zip(lines, words, strict=False):
                yield self._word
            # What goes wrong in reading the next batch is not this word's fault.
            self._word = ""

    def refuse_over(self, most: int, probes_each: int, default_zone: str) -> None:
        """Counts without parsing, since the targets up to the limit could take gigabytes."""
        room = most // probes_each
        with self._naming_the_line():
            for lines, words in self._batches():
                joined = "".join(words)
                if len(words) <= room and "/" not in joined and "-" not in joined:
                    room -= len(words)
                    continue
                for self._listed.line, word in zip(lines, words, strict=False):
                    if (room := room - _size_of(word, default_zone)) < 0:
                        raise too_many(Target(word), most)

    def targets(self, default_zone: str, in_bulk: bool, ports_from: PortsFrom) -> Iterator[Target]:
        needs_ports = ports_from is PortsFrom.ENDPOINTS_AND_TABLES
        words = self.words()
        with self._naming_the_line():
            for target in parse_words(words, default_zone, in_bulk and not needs_ports, ports_from):
                if needs_ports and not target.ports:
                    raise missing_port(target, "-p/--ports")
                if target.first and target.note:
                    # An inventory has one in every row, and one note does for them all.
                    self._first_widened = self._first_widened or target.note
                    self._widened += 1
                    yield target._replace(note="")
                else:
                    yield target

    def notes(self, has_targets: bool) -> list[str]:
        """Complete once the targets have been read."""
        notes = list(self._listed.notes())
        if self._widened:
            more = f", and so with {self._widened - 1:,} more" if self._widened > 1 else ""
            notes.append(f"{self._first_widened}{more}; --strip-prefix reads a target as one host")
        notes = [f"{self._label}: {note}" for note in notes]
        if notes and not has_targets:
            raise TargetError(f"{'; '.join(notes)}; that leaves no target")
        return notes

    def noted(self, targets: Iterable[Target]) -> Iterator[Target]:
        """With the file's notes on the last."""
        held = None
        for target in targets:
            if held:
                yield held
            held = target
        notes = self.notes(held is not None)
        if held:
            yield with_notes(held, notes)


def read_target_file(
    path: str,
    most: int | None,
    default_zone: str = "",
    probes_each: int = 1,
    *,
    in_bulk: bool = False,
    ports_from: PortsFrom = PortsFrom.NONE,
    columns: Sequence[str] = (),
    strip_prefix: bool = False,
) -> Iterator[Target]:
    """`most` is the run's limit of probes. What was skipped is in the last target's note."""
    reads_ports = ports_from is PortsFrom.ENDPOINTS_AND_TABLES
    reader = _Reader(path, columns, reads_ports=reads_ports, strip_prefix=strip_prefix)
    if most is not None:
        reader.refuse_over(most, probes_each, default_zone)
    return reader.noted(reader.targets(default_zone, in_bulk, ports_from))


def read_exclusion_file(path: str, columns: Sequence[str]) -> Iterator[Target]:
    """`columns` were chosen for the targets, and apply here if this file has those headings."""
    named = [name for name in columns if not name[:1].isdecimal()]
    reader = _Reader(path, named, needs_columns=False)
    return reader.noted(reader.targets(ANY_ZONE, False, PortsFrom.ENDPOINTS))


def _column_names(column: object) -> list[str]:
    is_several = isinstance(column, Iterable) and not isinstance(column, str | bytes)
    given = [] if column is None else list(column) if is_several else [column]  # type: ignore[call-overload]
    if not all(isinstance(each, str) or as_integer(each) is not None for each in given):
        raise OptionError(f"column must be a heading or a number, not {quoted(column)}")
    return [each if isinstance(each, str) else str(as_integer(each)) for each in given]


def read_targets(
    path: str | os.PathLike[str],
    column: str | SupportsIndex | Iterable[str | SupportsIndex] | None = None,
    *,
    strip_prefix: bool = False,
) -> FileTargets:
    """The targets of a list or a table, as strings for `sweep`, `tcp`, `udp` or `exclude`.

    A table with a port column gives "host:port". `sweep`, and a call that is given `ports`, use
    only its host. The list's `notes` say what was passed over, and go on into the results' notes.

    path: a file as `-f` takes it, or "-" for standard input.
    column: the heading, or the number from 1, of the column to read; "ip:port" names the port
        column too. Several may be given.
    strip_prefix: read 198.18.0.7/24 as the one host 198.18.0.7.

    >>> sweep(read_targets("hosts.csv", column="ip"))
    """
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"path must be a file's name, not {quoted(path)}")
    columns = _column_names(column)
    reader = _Reader(os.fsdecode(path), columns, reads_ports=True, strip_prefix=strip_prefix)
    # Only here is the line of a bad target known.
    count = sum(1 for _ in reader.targets(ANY_ZONE, True, PortsFrom.ENDPOINTS))
    targets = FileTargets(reader.words())
    targets.notes = tuple(reader.notes(count > 0))
    return targets
