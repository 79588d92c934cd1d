"""Allow lists in the formats of other programs. The user names the dialect; nothing is guessed."""

import os
from importlib import import_module
from typing import NamedTuple

from ..._errors import PolicyError
from ..._text import quoted
from .deny_wins import apply_denials
from .source import ImportedList, Source

__all__ = ["DIALECTS", "ImportedList", "file_of", "read_allow_list"]


class Dialect(NamedTuple):
    """Its module has a `read(Source)`, and is loaded only when the dialect is named."""

    module: str
    summary: str
    deny_wins: bool = False
    """What it denies may have wildcards, and is taken out of what every list allows."""
    refuses_unresolved: bool = False
    """Its program refuses any name with no address, so refusing a made-up one proves nothing."""
    takes_choice: bool = False
    """A file may hold several lists, and FILE#CHOICE picks one."""

    def read(self, source: Source) -> ImportedList:
        imported: ImportedList = import_module(f".{self.module}", __name__).read(source)
        return imported


DIALECTS = {
    "list": Dialect("plain_list", "rawprobe's SPECs, one a line"),
    "srt": Dialect("srt", "the JSON settings of srt or of Claude Code", deny_wins=True),
    "codex": Dialect(
        "codex",
        "Codex's config.toml; FILE#PROFILE chooses",
        deny_wins=True,
        refuses_unresolved=True,
        takes_choice=True,
    ),
    "squid": Dialect("squid", "the list file of a dstdomain ACL"),
    "harden-runner": Dialect(
        "harden_runner", "allowed-endpoints, or a workflow; FILE#JOB chooses", takes_choice=True
    ),
    "kubernetes": Dialect(
        "kubernetes.policy_file",
        "NetworkPolicy and Cilium manifests; FILE#POD chooses",
        takes_choice=True,
    ),
}


def _split(spec: str) -> tuple[Dialect, Source]:
    name, colon, path = spec.partition(":")
    if name not in DIALECTS or not path:
        problem = f"{quoted(spec)} is not DIALECT:FILE"
        if colon and name not in DIALECTS:
            problem = f"there is no dialect {quoted(name)}"
        raise PolicyError(
            f"{problem}; the dialects are {', '.join(DIALECTS)} (srt also reads Claude Code's)"
        )
    # No shell expands a tilde that follows a colon.
    dialect, path = DIALECTS[name], os.path.expanduser(path)
    if dialect.takes_choice and "#" in path and not os.path.exists(path):
        path, _, choice = path.rpartition("#")
        return dialect, Source(path, choice)
    return dialect, Source(path)


def file_of(spec: str) -> str:
    """The path in DIALECT:FILE."""
    return _split(spec)[1].path


def read_allow_list(*specs: str) -> ImportedList:
    """Reads each DIALECT:FILE, and joins them. Everything in the result's `deny` can be probed."""
    only, deny, overriding, notes = list[str](), list[str](), list[str](), list[str]()
    accept: list[str] = []
    named = [_split(spec) for spec in specs]
    for dialect, source in named:
        imported = dialect.read(source)
        only += imported.only
        (overriding if dialect.deny_wins else deny).extend(imported.deny)
        notes += imported.notes
        accept += imported.accept
    errors = [source.error_if_alone for _, source in named if source.error_if_alone]
    if errors and len(errors) == len(named):
        raise errors[0]
    may_make_up = not any(dialect.refuses_unresolved for dialect, _ in named)
    left = apply_denials(only, overriding, may_make_up)
    parts = left.only, deny + left.deny, notes + left.notes, accept
    return ImportedList(*(list(dict.fromkeys(part)) for part in parts))
