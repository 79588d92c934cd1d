"""The `list` dialect: rawprobe's own SPECs, one a line, with `#` comments."""

from ..._errors import TargetError
from ..._targets.tokenize import split_words
from ..._text import quoted
from ..rules import EVERY_METHOD
from ..specs import parse_specs
from .imported import ImportedList, refuse_prose
from .source import Source


def _specs(line: str) -> list[str]:
    if line.startswith("{") or "=" in line:
        raise TargetError("this looks like settings and not a list; name their dialect")
    if line.startswith("."):
        raise TargetError(f"{quoted(line)} has squid's leading dot; use the squid dialect")
    refuse_prose(line)
    return [entry.text for entry in parse_specs(line, EVERY_METHOD, wildcards=True)]


def read(found: ImportedList, source: Source) -> None:
    only = []
    for line, at in source.lines():
        if split_words(text := line.partition("#")[0].strip()):
            with at.reading():
                only += _specs(text)
    if not only:
        source.permits_nothing(found)
    found.note_bare_words(source, only)
    found.only.extend(only)
