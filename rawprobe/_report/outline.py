"""What a report says, in order, before a format lays it out. Its text is not yet escaped."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .._text import printable


class Line(NamedTuple):
    """Shown as `mark  subject: text`, without the parts that are empty."""

    text: str = ""
    """Prose."""
    mark: str = ""
    """Such as FAIL, LEAK or fix."""
    subject: str = ""
    """Shown letter for letter: a rule, a probe or a command."""
    depth: int = 0


class Section(NamedTuple):
    heading: str
    """Text shows it only above lines that are indented."""
    lines: Sequence[Line]
    is_folded: bool = False


class Outline(NamedTuple):
    headline: str
    lead: Sequence[str] = ()
    """What qualifies the headline."""
    sections: Sequence[Section] = ()


def text_line(line: Line) -> str:
    mark = line.mark and f"{line.mark:<4}  "
    words = ": ".join(filter(None, (line.subject, line.text)))
    return printable(f"{'  ' * line.depth}{mark}{words}")


def text_of(lines: Iterable[Line]) -> str:
    return "\n".join(map(text_line, lines))


def as_text(outline: Outline) -> Iterator[str]:
    yield from (f"{printable(line)}\n" for line in (outline.headline, *outline.lead))
    for position, section in enumerate(each for each in outline.sections if each.lines):
        # The lead takes the blank line's place, so that the first fix is within five lines.
        if position or not outline.lead:
            yield "\n"
        if section.lines[0].depth:
            yield f"{printable(section.heading)}:\n"
        yield f"{text_of(section.lines)}\n"
