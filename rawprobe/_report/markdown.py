"""An outline as Markdown, for a job summary or a pull request.

Whatever is not a plain word goes in a code span. Backslashes would not do: GitHub makes links,
mentions and emoji of text after it has parsed the Markdown.
"""

import html
import re
from collections.abc import Iterator

from .._text import plural, printable
from .outline import Line, Outline, Section

COMMENT_BYTES = 65_000
"""Fits a comment on GitHub, which takes 65,536 characters."""
SUMMARY_BYTES = 1_000_000
"""Fits a job summary, which takes 1 MiB."""
_MAX_PART = 2000
_ENDING_BYTES = 200
_PLAIN_WORD = re.compile(r"[^\W\d_]+(['-][^\W\d_]+)*|[0-9]+([,.][0-9]+)?|IPv[46]|")
_TOKEN = re.compile(r"(?<![^ ])(\(?)(?:`([^`]+)`|([^ ]*?))([.,;:?)]{0,3})(?![^ ])")


def _clipped(text: str) -> str:
    return printable(text if len(text) <= _MAX_PART else f"{text[:_MAX_PART]}...")


def _code(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " * (len(fence) > 1 or text != text.strip(" "))
    return f"{fence}{padding}{text}{padding}{fence}"


def _prose(text: str) -> str:
    def token(match: re.Match[str]) -> str:
        opening, quoted, word, closing = match.groups()
        is_plain = quoted is None and _PLAIN_WORD.fullmatch(word)
        return f"{opening}{word if is_plain else _code(quoted or word)}{closing}"

    # A number with a stop would begin a list.
    return re.sub(r"^([0-9]+)([.)])", r"\1\\\2", _TOKEN.sub(token, _clipped(text).strip(" ")))


def _item(line: Line, depth: int) -> str:
    mark = line.mark and f"**{_prose('unproven' if line.mark == '?' else line.mark)}** "
    parts = line.subject and _code(_clipped(line.subject)), _prose(line.text)
    return f"{'  ' * depth}- {mark}{': '.join(filter(None, parts))}\n"


def _frame(section: Section) -> tuple[str, str]:
    if section.is_folded:
        heading = html.escape(_clipped(section.heading))
        return f"\n<details><summary>{heading}</summary>\n\n", "\n</details>\n"
    return f"\n### {_prose(section.heading)}\n\n", ""


def as_markdown(outline: Outline, most_bytes: int = COMMENT_BYTES) -> Iterator[str]:
    """What does not fit is cut from the end, where the least important stands."""
    top = f"## {_prose(outline.headline)}\n" + "".join(f"\n{_prose(x)}\n" for x in outline.lead)
    yield top
    room, left_out = most_bytes - _ENDING_BYTES - len(top.encode()), 0
    for section in (each for each in outline.sections if each.lines):
        opening, closing = _frame(section)
        room -= len(f"{opening}{closing}".encode())
        items = []
        for line in section.lines:
            item = _item(line, line.depth - section.lines[0].depth)
            if (room := room - len(item.encode())) < 0:
                break
            items.append(item)
        left_out += len(section.lines) - len(items)
        if items:
            yield from (opening, *items, closing)
    if left_out:
        yield f"\n{plural(left_out, 'more line')} did not fit; the JSON report has everything.\n"
