"""Splits what people type into the words that are targets or ports."""

import re

from .._errors import TargetError
from .._text import quoted

MAX_NESTED = 100
"""For lists within lists. One that holds itself would never end."""

# Web pages put invisible marks inside long words. A byte order mark is where two files were joined.
INVISIBLE = "\u00ad\u200b\u200e\u200f\u202a\u202c\u202d\u2060"
_MARKS = str.maketrans(",;\uff0c\uff1b\u3001\ufeff", " " * 6, INVISIBLE)
_RANGE_WORDS = {"to", "through", "thru", "..", "...", "\u2026", "~"}
_SPACED_DASH = (
    "(?<=[0-9a-fA-F:])(?:[ \t\u00a0]+-[ \t\u00a0]+|[ \t\u00a0]*[\u2011-\u2014\u2212][ \t\u00a0]*)"
    "(?=[0-9a-fA-F:])"
)


def split_words(text: str) -> list[str]:
    return text.translate(_MARKS).split()


def refuse_url(text: str, with_port: bool = False) -> None:
    """URLs are never echoed whole, since they may hold a password."""
    if "://" not in text:
        return
    scheme, _, rest = text.partition("://")
    authority = re.split("[/?#]", rest.rpartition("@")[2])[0]
    host = re.sub(":[0-9]*$", "", authority)
    port = authority[len(host) + 1 :] or {"http": "80", "https": "443"}.get(scheme.lower())
    spelling = f"{host}:{port}" if with_port and port else host.strip("[]")
    raise TargetError(f"a target is not a URL: write {quoted(spelling)}, without {quoted(scheme)}")


def _refuse_logins(text: str, with_port: bool = False) -> None:
    """Before splitting at commas, which could leave half a password looking like a host."""
    for word in text.split() if "://" in text else ():
        if "@" in word:
            refuse_url(word, with_port)


def _join_range(dash: re.Match[str]) -> str:
    """In "192.0.2.1 - database" a description follows, and the two must not become one name."""
    following = dash.string[dash.end() : dash.end() + 50]
    is_range = re.match(r"[0-9]+(?![\w-])|[0-9a-fA-F]*:", following)
    return "-" if is_range or len(dash[0]) == 1 else " - "


def prefix_of(mask: str) -> int | None:
    """The length of a netmask such as 255.255.255.0."""
    if not re.fullmatch(r"255(?:\.[0-9]{1,3}){3}", mask):
        return None
    bits = "".join(f"{int(number):08b}" for number in mask.split("."))
    return bits.count("1") if len(bits) == 32 and "01" not in bits else None


def _refuse_blocks_in_pieces(words: list[str]) -> None:
    """Taken word by word, these would leave out most of the addresses that were meant."""
    for position, word in enumerate(words[1:], 1):
        if word.lower() not in _RANGE_WORDS and not word.startswith("255."):
            continue
        before, after = words[position - 1], "".join(words[position + 1 : position + 2])
        if not re.fullmatch(r"[0-9]+(?:\.[0-9]+){3}|[0-9a-fA-F]*:.*:.*", before):
            continue
        if word.lower() in _RANGE_WORDS and re.match("[0-9]|[0-9a-fA-F]*:", after):
            raise TargetError(f"write a range with a dash, as {quoted(f'{before}-{after}')}")
        if (prefix := prefix_of(word)) and prefix < 32:
            raise TargetError(f"{quoted(word)} is a netmask; write {quoted(f'{before}/{prefix}')}")


def split_targets(text: str, with_port: bool = False) -> list[str]:
    _refuse_logins(text, with_port)
    words = split_words(text)
    if "-" in words or not text.isascii():
        words = split_words(re.sub(_SPACED_DASH, _join_range, text))
    if len(words) > 1:
        _refuse_blocks_in_pieces(words)
    return words
