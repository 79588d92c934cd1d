"""What the texts of a policy mean, alike in a file and in arguments."""

from collections.abc import Iterable

from .._errors import OptionError
from .._targets.tokenize import split_words
from .._text import quoted, suggestion
from . import profiles as built_in
from .rules import (
    ACCEPT_KINDS,
    EVERY_METHOD,
    Entry,
    Methods,
)
from .specs import parse_specs, socket_in


def entries_in(text: str, methods: Methods) -> list[Entry]:
    return [] if socket_in(text) else parse_specs(text, methods)


def sockets_in(text: str) -> list[str]:
    return [path] if (path := socket_in(text)) else []


def patterns_in(text: str) -> list[Entry]:
    """For `only` and `except`, where no port means every port."""
    return parse_specs(text, EVERY_METHOD, wildcards=True)


def choices_in(text: str, known: Iterable[str], what: str) -> list[str]:
    words = split_words(text) or [text]
    for word in words:
        if word not in known:
            raise OptionError(f"there is no {what} {quoted(word)}; {suggestion(word, list(known))}")
    return words


def profiles_in(text: str) -> list[str]:
    return choices_in(text, built_in.NAMES, "profile")


def kinds_in(text: str) -> list[str]:
    return choices_in(text, ACCEPT_KINDS, "kind of way out")
