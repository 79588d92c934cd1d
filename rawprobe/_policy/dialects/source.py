"""What the dialects share: the file being read, with errors and notes that name the place."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from ..._errors import OptionError, PolicyError, TargetError
from ..._text import MEBIBYTE, UNDECODABLE, abridged, file_label, printable, quoted, read_text
from ..rules import EVERY_METHOD
from ..specs import parse_spec

MAX_LIST_BYTES = MEBIBYTE
# Looked for in the lines up to the one that a parser stopped at.
_SYNTAX_CAUSES = (
    (r"(?m)^```", "take away the Markdown fence"),
    (r"[\u00a0\u202f\u3000].*\n?.*\Z", "retype the no-break or wide space here"),
    (r"[\u201c\u201d\u2018\u2019].*\Z", "retype the curly quotes here"),
    (r"(?m)(?:^|[ \t,\]}])(?://|/\*)[^\n]*\Z", "it takes no such comment"),
    (r",\s*+[\]}].*\Z", "take away the comma after the last item"),
)


class ImportedList(NamedTuple):
    """An allow list as SPECs, and what could not be carried over."""

    only: list[str]
    deny: list[str]
    notes: list[str]
    accept: Sequence[str] = ()
    """The kinds of way out that the list itself permits."""


class Source:
    """One file, and the text after "#" that chooses among its lists."""

    def __init__(self, path: str, choice: str | None = None) -> None:
        self.path = path
        self.choice = choice
        self.label = file_label(path)
        self.notes: list[str] = []
        self.error_if_alone: PolicyError | None = None
        """Set if the file only denies, so that another must give the allow list."""

    def text(self) -> str:
        return read_text(self.path, "allow list", MAX_LIST_BYTES, PolicyError)

    def error(self, message: str, place: str = "") -> PolicyError:
        return PolicyError(f"{self.label}{', ' * bool(place)}{place}: {message}")

    def syntax_error(self, language: str, problem: str, text: str, line: int) -> PolicyError:
        """The line is not shown, since settings may hold secrets."""
        nearby = "\n".join(text.split("\n")[max(0, line - 3) : line])[-1000:]
        causes = (cause for pattern, cause in _SYNTAX_CAUSES if re.search(pattern, nearby))
        cause = next(causes, printable(problem)) if text.strip() else "the file is empty"
        return self.error(f"this is not {language}: {cause}", f"line {line}" if line else "")

    def note(self, sentence: str) -> None:
        self.notes.append(f"{self.label}: {sentence}")

    def note_bare_words(self, specs: Iterable[str]) -> None:
        if words := [quoted(s) for s in specs if not re.search("[.:]", s) and s != "localhost"]:
            self.note(f"Taken for a host's name, not for a heading: {abridged(words, 5)}.")

    @contextmanager
    def reading(self, place: str) -> Iterator[None]:
        try:
            yield
        except (TargetError, OptionError) as error:
            raise self.error(str(error), place) from None

    def table(self, parent: dict[str, Any], key: str, place: str = "") -> dict[str, Any]:
        """A JSON object or TOML table within another; empty if it is absent."""
        value = parent.get(key, {})
        if not isinstance(value, dict):
            raise self.error(f"must hold keys and values, not {quoted(value)}", place or key)
        return value

    def flag(self, parent: dict[str, Any], key: str, place: str) -> bool | None:
        value = parent.get(key)
        if not isinstance(value, bool | None):
            raise self.error(f"must be true or false, without quotes, not {quoted(value)}", place)
        return value

    def refuse_misspelt(self, keys: Collection[str], known: Collection[str], place: str) -> None:
        """The programs pass over such a key in silence, and so filter otherwise than was meant."""
        import difflib

        by_lower = {key.lower(): key for key in known}
        lists = [key for key in by_lower if "domain" in key]
        for key in (key for key in keys if key not in known):
            lower = key.lower()[:80]
            # Any key about domains was meant as one of the lists.
            among, cutoff = (lists, 0.0) if "domain" in lower and lists else (list(by_lower), 0.8)
            for close in difflib.get_close_matches(lower, among, 1, cutoff):
                problem = f"unknown key {quoted(key)}; did you mean {by_lower[close]!r}?"
                raise self.error(problem, place)

    def check_settings(
        self, table: dict[str, Any], place: str, known: Collection[str], lost: Collection[str]
    ) -> None:
        """Notes the settings that are in use and are either `lost` in a policy, or unknown."""
        self.refuse_misspelt(table, [*known, *lost], place)
        if keys := [quoted(key) for key, value in table.items() if value and key not in known]:
            self.note(f"Not carried over from {place}: {abridged(keys, 8)}.")

    def widened(self, pattern: str) -> str:
        """`*.b` for a glob such as `a*.b`. Left out, it could make a permitted name a leak."""
        domain = re.split(r"[*?][^.]*", pattern)[-1]
        if domain == pattern or f"*{domain}" == pattern != "*":
            return pattern
        if not domain:
            raise TargetError(f"{quoted(pattern)} permits any domain, so it filters nothing")
        self.note(f"{quoted(pattern)} is read as {quoted(f'*{domain}')}, which permits more.")
        return f"*{domain}"


def refuse_prose(line: str) -> None:
    """Each word of a heading or a description would pass for the name of a host."""
    words = re.sub(r",\s+", ",", line).split()
    for word in words if len(words) > 1 else ():
        if not re.search("[.:]", word):
            raise TargetError(
                f"{quoted(word)} is no host; write each as HOST:PORT, and begin other text with #"
            )


def host_spec(host: str, port: str | None = None) -> str:
    """The SPEC of one name, `*.name` or address, which must not pass for more of our notation."""
    entry = parse_spec(host, EVERY_METHOD, wildcards=True)
    if entry.target.size > 1 or entry.methods != EVERY_METHOD or "/" in host:
        raise TargetError(f"{quoted(host)} is not one host name or address")
    if not host.isascii() and UNDECODABLE not in host:
        raise TargetError(f"{quoted(host)} matches no request; write {quoted(entry.target.name)}")
    if port is not None and not (re.fullmatch("[1-9][0-9]{0,4}", port) and int(port) < 65536):
        raise TargetError(f"{quoted(host)} needs a port from 1 to 65535, not {quoted(port)}")
    host = entry.target.name.rstrip(".") or host.strip("[]")
    host = f"[{host}]" if ":" in host else host
    return host if port is None else f"{host}:{port}"


def split_port(entry: str) -> tuple[str, str | None]:
    """HOST or HOST:PORT. An IPv6 address has a port only after brackets."""
    match = re.fullmatch(r"(\[[^\]]*\]|[^:]*):([^:/]*)", entry)
    return (match[1], match[2]) if match else (entry, None)
