"""Allow lists in the formats of other programs. The user names the dialect; nothing is guessed."""

import os
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import NamedTuple

from ..._errors import PolicyError
from ..._text import quoted
from .deny_wins import apply_denials
from .imported import ImportedList, NoAllowList
from .source import Source

__all__ = ["DIALECTS", "ImportedList", "file_of", "read_allow_list"]


class Dialect(NamedTuple):
    """Its module is loaded when it is named, and has a `read` that fills an `ImportedList`."""

    module: str
    summary: str
    is_layered: bool = False
    """Its files mean something only together, so `read` takes them all at once."""
    deny_wins: bool = False
    """What it denies may have wildcards, and is taken out of what every list allows."""
    refuses_unresolved: bool = False
    """Its program refuses any name with no address, so refusing a made-up one proves nothing."""
    takes_choice: bool = False
    """A file may hold several lists, and FILE#CHOICE picks one."""


DIALECTS = {
    "list": Dialect("plain_list", "rawprobe's SPECs, one a line"),
    "srt": Dialect(
        "srt", "the JSON settings of srt or of Claude Code", is_layered=True, deny_wins=True
    ),
    "codex": Dialect(
        "codex",
        "Codex's config.toml and requirements.toml; FILE#PROFILE chooses",
        is_layered=True,
        deny_wins=True,
        refuses_unresolved=True,
        takes_choice=True,
    ),
    "cursor": Dialect("cursor", "Cursor's sandbox.json", is_layered=True, deny_wins=True),
    "firewall-script": Dialect("firewall_script", "a dev container's init-firewall.sh; never run"),
    "squid": Dialect("squid", "squid.conf, or the list file of a dstdomain ACL"),
    "tinyproxy": Dialect(
        "tinyproxy",
        "tinyproxy.conf, or its filter file; FILE#TYPE as FilterType",
        takes_choice=True,
    ),
    "harden-runner": Dialect(
        "harden_runner", "allowed-endpoints, or a workflow; FILE#JOB chooses", takes_choice=True
    ),
    "gh-aw": Dialect("gh_aw", "the Markdown of a GitHub agentic workflow", deny_wins=True),
    "kubernetes": Dialect(
        "kubernetes.policy_file",
        "NetworkPolicy, Cilium and Istio manifests, or a folder; FILE#POD chooses",
        is_layered=True,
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
    return _split(spec)[1].file


def _groups(specs: Sequence[str]) -> Iterator[tuple[Dialect, list[Source]]]:
    """The files that are read together. A choice holds for those that make none, too."""
    by_dialect: dict[Dialect, list[Source]] = {}
    for dialect, source in map(_split, specs):
        by_dialect.setdefault(dialect, []).append(source)
    for dialect, sources in by_dialect.items():
        if not dialect.is_layered:
            yield from ((dialect, [source]) for source in sources)
            continue
        choices = [source.choice for source in sources]
        for choice in dict.fromkeys([each for each in choices if each is not None] or choices):
            paths = dict.fromkeys(each.file for each in sources if each.choice in (None, choice))
            yield dialect, [Source(path, choice) for path in paths]


def read_allow_list(*specs: str) -> ImportedList:
    """Reads each DIALECT:FILE, and joins them. Everything in the result's `deny` can be probed."""
    joined, overriding, lacking = ImportedList([], [], [], []), list[str](), list[PolicyError]()
    groups = list(_groups(specs))
    for dialect, sources in groups:
        deny = list[str]()
        try:
            read = import_module(f".{dialect.module}", __name__).read
            read(joined._replace(deny=deny), *sources)
        except NoAllowList as error:
            lacking.append(error)
            if not deny or len(lacking) == len(groups):
                raise PolicyError(str(error)) from None
        (overriding if dialect.deny_wins else joined.deny).extend(deny)
    apply_denials(joined, overriding, not any(dialect.refuses_unresolved for dialect, _ in groups))
    return ImportedList(*(list(dict.fromkeys(part)) for part in joined))
