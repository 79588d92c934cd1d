"""The `list` dialect: rawprobe's own SPECs, one a line, with `#` comments."""

from ..._errors import TargetError
from ..._targets.tokenize import split_words
from ..._text import quoted
from ..rules import EVERY_METHOD
from ..specs import parse_specs
from .source import ImportedList, Source, refuse_prose


def _specs(line: str) -> list[str]:
    if line.startswith("{") or "=" in line:
        raise TargetError("this looks like settings and not a list; name their dialect")
    if line.startswith("."):
        raise TargetError(f"{quoted(line)} has squid's leading dot; use the squid dialect")
    refuse_prose(line)
    return [entry.text for entry in parse_specs(line, EVERY_METHOD, wildcards=True)]


def read(source: Source) -> ImportedList:
    only = []
    for number, line in enumerate(source.text().split("\n"), 1):
        if split_words(text := line.partition("#")[0].strip()):
            with source.reading(f"line {number}"):
                only += _specs(text)
    if not only:
        raise source.error("it lists nothing; to permit nothing, write `only = []` in a policy")
    source.note_bare_words(only)
    return ImportedList(only, [], source.notes)
