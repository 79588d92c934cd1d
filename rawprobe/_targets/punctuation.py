"""Takes the comments, quotes, bullets, brackets and keys off a line of a target file."""

import re

from .._errors import TargetError
from .._text import quoted
from . import csv_header
from .csv_header import Holds
from .tokenize import split_targets

_QUOTES = "\"'`\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb"
# Windows tools may end a file with Ctrl-Z.
_AS_SPACES = str.maketrans(dict.fromkeys(f"{_QUOTES}{{}}|\x1a", " "))
_PLAIN = re.compile(r"[0-9A-Za-z.,;/ \t\n]*+")
COMMENT = re.compile(r"#|(?<!\S)//")
RULER = re.compile(r"(?=.*(?:--|==))[-=+|:\s]+|\s*(?:\.\.\.|```\w*)\s*")
_BULLET = re.compile(r"^\s*(?:[-*+\u2013\u2022]|[0-9]{1,4}[.)])\s+")
_KEY = re.compile(r"(?<![\w.:%/-])([A-Za-z][\w-]*+(?: \w++){0,3})\s*+(?::(?![\w:/])|=)")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|/)")


def uncommented(line: str) -> str:
    return COMMENT.split(line, 1)[0]


def unquoted(cell: str) -> str:
    return cell.translate(_AS_SPACES).strip().removeprefix("=").strip()


def _without_key(key: re.Match[str]) -> str:
    if csv_header.holds(key[1]) in (Holds.ADDRESSES, Holds.HOSTS, Holds.BLOCKS) or (
        key[1].lower().endswith("s") and csv_header.holds(key[1]) is Holds.LABELS
    ):
        return " "
    raise TargetError(
        f"{quoted(key[1])} is a label or a field, and not a target; give a plain list,"
        " or put # before a line that is a title"
    )


def _unbracketed(word: str) -> str:
    """Takes off the brackets of a list, and leaves an IPv6 address's or a [section]'s."""
    if ":" not in word and "." in word:
        return word.strip("[]")
    extra = word.count("[") - word.count("]")
    return word.removeprefix("[") if extra > 0 else word.removesuffix("]") if extra else word


def target_words(text: str) -> list[str]:
    if _PLAIN.fullmatch(text) and "//" not in text and not _BULLET.match(text):
        return split_targets(text)
    text = uncommented(text)
    if RULER.fullmatch(text):
        return []
    text = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else "/", text)
    # A spreadsheet writes ="..." to keep a cell as text.
    text = re.sub(r'(?<![^\s,;"])="', '"', _BULLET.sub("", text)).translate(_AS_SPACES)
    if "://" not in text:
        text = _KEY.sub(_without_key, text)
    words = split_targets(text)
    if "[" in text or "]" in text:
        return [_unbracketed(word) for word in words if word.strip("[]")]
    return words
