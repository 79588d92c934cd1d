"""Splits a shell script into commands and words. Nothing is run, or expanded."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .source import Source

_BETWEEN_WORDS = re.compile(
    r"(?P<space>[^\S\n]+|\\\n|#.*)"
    r"""|(?P<here><<-?[ \t]*(?:\\|(["']))?(?P<delimiter>\w[\w.-]*)\3?)"""
    r"|(?P<redirect><<<|[0-9&]?[<>]+&?)|(?P<end>[\n;&|()])"
)
_CLOSERS = {"$(": ")", "(": ")", "${": "}", '"': '"', "`": "`"}
# By what would close the innermost quote or substitution: its plain text, or else one mark.
_UNQUOTED = r"""\\.|\$'(?:[^'\\]|\\.)*+'|'[^']*+'|(?P<mark>\$[({]|["`%s])"""
_INSIDE = {
    "": re.compile(_UNQUOTED % "" + r"""|[^\s;&|()<>'"`$\\]+|\$""", re.S),
    ")": re.compile(r"(?<=\s)#[^\n]*|" + _UNQUOTED % "()" + r"|[^']", re.S),
    "}": re.compile(_UNQUOTED % "}" + "|.", re.S),
    '"': re.compile(r'\\.|(?P<mark>\$[({]|["`])|[^"`$\\]+|\$', re.S),
    "`": re.compile(r"\\.|(?P<mark>`)|[^`\\]+", re.S),
}


class Word(NamedTuple):
    """As written, with its quotes. The text of a here-document is a word after "<<<"."""

    text: str
    line: int


def _word_end(text: str, position: int) -> int | None:
    """None if a quote or a substitution is not closed."""
    closers = [""]
    while part := _INSIDE[closers[-1]].match(text, position):
        position = part.end()
        if part["mark"] == closers[-1]:
            closers.pop()
        elif part["mark"]:
            closers.append(_CLOSERS[part["mark"]])
    return None if closers[1:] or text.startswith("'", position) else position


def _tokens(source: Source) -> Iterator[Word]:
    """Words, redirections, and the marks that end a command."""
    text, position, line = f"{source.content}\n", 0, 1
    skipped: tuple[int, int] | None = None
    while position < len(text):
        between = _BETWEEN_WORDS.match(text, position)
        end = between.end() if between else _word_end(text, position)
        if end is None or end == position:
            raise source.at_line(line).refusal("a quote or a bracket is not closed")
        if between and between["here"]:
            start = skipped[1] if skipped else text.index("\n", end) + 1
            if close := re.compile(rf"(?m)^\s*?{between['delimiter']}$\n").search(text, start):
                skipped = skipped[0] if skipped else start, close.end()
                yield Word("<<<", line)
                yield Word(re.sub("#.*", "", f" {text[start : close.start()]}"), line + 1)
        elif not (between and between["space"]):
            yield Word(text[position:end], line)
        if skipped and end >= skipped[0]:
            end, skipped = max(end, skipped[1]), None
        line, position = line + text.count("\n", position, end), end


def commands(source: Source) -> Iterator[list[Word]]:
    """An array's assignment is one command, and so is a function's head, as `function NAME`."""
    words, in_array = list[Word](), False
    for word in _tokens(source):
        if word.text == "(" and words and words[-1].text.endswith("="):
            in_array = True
            words.append(word)
        elif in_array and word.text != ")":
            words += [word] * (word.text != "\n")
        elif word.text == "(" and len(words) == 1 and re.fullmatch(r"[\w:-]+", words[0].text):
            words.insert(0, Word("function", word.line))
        elif word.text in ("do", "{", "}") and (not words or words[0].text == "function"):
            yield from filter(None, [words, [word]])
            words = []
        elif word.text in "\n;&|()":
            yield from filter(None, [words])
            words, in_array = [], False
        elif words or word.text not in ("if", "elif", "then", "else", "!", "sudo"):
            words.append(word)
