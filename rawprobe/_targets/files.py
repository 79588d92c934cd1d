"""Reads the targets of a file, with errors that name the line."""

from collections.abc import Iterator

from .._errors import TargetError
from .._text import MEBIBYTE, TextFile, file_label
from .endpoints import PortsFrom
from .file_layout import TargetList
from .syntax import Target, parse_target, parse_words, too_many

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


def read_target_file(
    path: str, most: int, default_zone: str = "", probes_each: int = 1, *, in_bulk: bool = False
) -> Iterator[Target]:
    """`most` is the run's limit of probes. What was skipped is in the last target's note."""
    listed = TargetList(TextFile(path, "target file", MAX_FILE_BYTES, TargetError), path)
    room, held, word = most // probes_each, None, ""

    def each_word() -> Iterator[str]:
        nonlocal word
        for lines, words in listed.batches():
            for listed.line, word in zip(lines, words, strict=False):
                yield word
            # What goes wrong in reading the next batch is not this word's fault.
            word = ""

    try:
        # Counted first, since the targets up to the limit could take minutes and gigabytes.
        for lines, words in listed.batches():
            joined = "".join(words)
            if len(words) <= room and "/" not in joined and "-" not in joined:
                room -= len(words)
                continue
            for line, word in zip(lines, words, strict=False):
                if (room := room - _size_of(word, default_zone)) < 0:
                    listed.line = line
                    raise too_many(parse_target(word, default_zone), most)
        try:
            for target in parse_words(each_word(), default_zone, in_bulk, PortsFrom.NONE):
                if held:
                    yield held
                held = target
        except TargetError as error:
            raise TargetError(f"{error}{listed.advice(word) if word else ''}") from None
    except TargetError as error:
        raise TargetError(f"{file_label(path)}, line {listed.line}: {error}") from None
    notes = [f"{file_label(path)}: {note}" for note in listed.notes()]
    if held:
        yield held._replace(note="; ".join(filter(None, [held.note, *notes])))
    elif notes:
        raise TargetError(f"{'; '.join(notes)}; that leaves no target")
