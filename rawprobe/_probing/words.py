"""Splits what people type into the words that are targets or ports."""

import re

from .._errors import TargetError
from .._text import quoted

# Commas, semicolons, any kind of space, and the invisible marks that copying and pasting leaves.
_MARKS_AS_SPACES = str.maketrans(dict.fromkeys(",;\u200b\u200e\u200f\u202a\u202c\u2060\ufeff", " "))
_SPACED_DASH = (
    "(?<=[0-9a-fA-F])(?:[ \t\u00a0]+-[ \t\u00a0]+|[ \t\u00a0]*[\u2011-\u2014\u2212][ \t\u00a0]*)"
    "(?=[0-9a-fA-F])"
)


def split_words(text: str) -> list[str]:
    return text.translate(_MARKS_AS_SPACES).split()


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


def split_targets(text: str, with_port: bool = False) -> list[str]:
    _refuse_logins(text, with_port)
    words = split_words(text)
    if "-" in words or not text.isascii():
        return split_words(re.sub(_SPACED_DASH, _join_range, text))
    return words
