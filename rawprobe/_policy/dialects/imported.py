"""What a dialect makes of a list, and the spellings of hosts that the dialects share."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from ..._errors import PolicyError, TargetError
from ..._text import UNDECODABLE, abridged, printable, quoted
from ..rules import EVERY_METHOD
from ..specs import parse_spec
from ..values import Field, refuse_variables

# Finding a line takes a search of the whole file.
_NOTES_WITH_LINES = 100


class NoAllowList(PolicyError):
    """Forgiven if these files deny something, and another gives the allow list."""


class ImportedList(NamedTuple):
    """An allow list as SPECs, and what could not be carried over."""

    only: list[str]
    deny: list[str]
    notes: list[str]
    accept: list[str]
    """The kinds of way out that the list itself permits."""

    def note(self, at: Field, sentence: str) -> None:
        place = at.place if len(self.notes) < _NOTES_WITH_LINES else at.owner
        self.notes.append(printable(f"{place}: {sentence}"))

    def note_bare_words(self, at: Field, specs: Iterable[str]) -> None:
        if words := [quoted(s) for s in specs if not re.search("[.:]", s) and s != "localhost"]:
            self.note(at, f"Taken for a host's name, not for a heading: {abridged(words, 5)}.")

    def note_settings(self, table: Field, known: Collection[str], lost: Collection[str]) -> None:
        """Those that are in use, and are either `lost` in a policy or unknown."""
        keys = table.refuse_misspelt([*known, *lost]).keys()
        if keys := [key for key in keys if table[key] and key not in known]:
            listed = abridged([quoted(key) for key in keys], 8)
            self.note(table[keys[0]], f"Not carried over from {table.path}: {listed}.")

    def accept_sockets_if(self, switch: Field) -> None:
        if switch.flag():
            self.accept.append("socket-files")
            self.note(switch, f"{switch.path} permits every Unix socket: socket-files is accepted.")

    def widened(self, at: Field, pattern: str) -> str:
        """`*.b` for a glob such as `a*.b`. Left out, it could make a permitted name a leak."""
        domain = re.split(r"[*?][^.]*", pattern)[-1]
        if domain == pattern or f"*{domain}" == pattern != "*":
            return pattern
        if not domain:
            raise TargetError(f"{quoted(pattern)} permits any domain, so it filters nothing")
        self.note(at, f"{quoted(pattern)} is read as {quoted(f'*{domain}')}, which permits more.")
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
    refuse_variables(host)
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


def is_name(host: str) -> bool:
    """Of what `host_spec` gives."""
    return not re.fullmatch(r"[0-9./]+|.*:.*", host)


def with_subdomains(domain: str) -> list[str]:
    host = host_spec(domain)
    return [host, f"*.{host}"] if is_name(host) and not host.startswith("*") else [host]


def split_port(entry: str) -> tuple[str, str | None]:
    """HOST or HOST:PORT. An IPv6 address has a port only after brackets."""
    match = re.fullmatch(r"(\[[^\]]*\]|[^:]*):([^:/]*)", entry)
    return (match[1], match[2]) if match else (entry, None)
