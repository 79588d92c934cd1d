"""Reads squid.conf into its `http_access` rules, and the values of ACLs into hosts and ports."""

import glob
import ipaddress
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..._errors import TargetError
from ..._text import abridged, quoted
from ..values import Field
from .host_patterns import regex_specs
from .imported import ImportedList, host_spec, with_subdomains
from .source import Source

HOST_TYPES = ("dstdomain", "ssl::server_name", "dst", "dstdom_regex", "ssl::server_name_regex")
# squid accepts these, and compares them with host names, which never look so.
_MATCHES_NOTHING = r"[^/]*\*[^/]*|[^:/]*:[0-9]+|[^/]+\.|[\w.-]+(?:\s+[\w.-]+)+"
_BARE_IPV6 = r"[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*"
_OPTION = r"[-+][in]|--[\w-]*"
_COMMENT = r"(?:^|\s)#.*"
_WIDEST = {"all": ["0.0.0.0/0", "::/0"], "ipv4": ["0.0.0.0/0"], "ipv6": ["::/0"]}
_UNREAD = ("ssl_bump", "adapted_http_access", "http_reply_access", "url_rewrite_program")
_MAX_FILES = 100

Values = list[tuple[str, Field]]


class Acl(NamedTuple):
    kind: str
    words: list[tuple[str, Field, Source]]

    def values(self, found: ImportedList) -> Values:
        """Those on its lines, and those in the files that it names in quotes."""
        values: Values = []
        for word, at, source in self.words:
            if word[0] in "\"'":
                values += values_in(source.named(word.strip("\"'"), at, found))
            elif not re.fullmatch(_OPTION, word):
                values.append((word, at))
        return values


class Access(NamedTuple):
    """One `http_access` line."""

    allows: bool
    terms: list[str]
    """The names of ACLs, each perhaps after a "!"."""
    at: Field


class Configuration:
    def __init__(self, found: ImportedList, source: Source) -> None:
        self.acls: dict[str, Acl] = {}
        self.rules: list[Access] = []
        self._found, self._files, self._noted = found, 0, set[str]()
        self._read(source)

    def _read(self, source: Source) -> None:
        if (files := self._files + 1) > _MAX_FILES:
            raise source.refusal(f"it is one of over {_MAX_FILES} files that are included")
        self._files = files
        for (directive, *words), at in _directives(source):
            if directive == "acl" and len(words) >= 2:
                acl = self.acls.setdefault(words[0].lower(), Acl(words[1], []))
                if acl.kind != words[1]:
                    raise at.refusal(f"the ACL {quoted(words[0])} has the type {acl.kind} already")
                acl.words.extend((word, at, source) for word in words[2:])
            elif directive == "http_access" and words[1:] and words[0] in ("allow", "deny"):
                self.rules.append(Access(words[0] == "allow", [w.lower() for w in words[1:]], at))
            elif directive == "include":
                self._include(source, words, at)
            elif directive in ("acl", "http_access", "if") or directive.startswith(("{%", "{{")):
                raise at.refusal(f"this line, which begins {quoted(directive)}, cannot be read")
            elif directive in _UNREAD and directive not in self._noted:
                self._noted.add(directive)
                self._found.note(at, f"{directive} is not read, and may refuse more.")

    def _include(self, source: Source, patterns: list[str], at: Field) -> None:
        for pattern in (pattern.strip('"') for pattern in patterns):
            if "*" not in pattern:
                self._read(source.named(pattern, at, self._found))
                continue
            matches = sorted(glob.glob(os.path.join(os.path.dirname(source.file), pattern)))
            if not matches:
                self._found.note(at, f"No file here matches {pattern}, so none is included.")
            for path in matches:
                self._read(source.named(os.path.abspath(path), at, self._found))


def _directives(source: Source) -> Iterator[tuple[list[str], Field]]:
    """The words of each. A backslash continues a line, even across lines of comment."""
    begun: Values = []
    for line, at in (*source.lines(), ("", source)):
        if line.startswith("#"):
            continue
        begun.append((line.removesuffix("\\"), at))
        if not line.endswith("\\"):
            text = re.sub(_COMMENT, "", "".join(part for part, _ in begun))
            if words := text.split():
                yield words, begun[0][1]
            begun = []


def values_in(source: Source) -> Values:
    lines = ((re.sub(_COMMENT, "", line).strip(), at) for line, at in source.lines())
    return [(value, at) for value, at in lines if value and not re.fullmatch(_OPTION, value)]


def domain_specs(found: ImportedList, values: Values) -> list[str]:
    """`.x` is `x` and all below it."""
    specs, idle = list[str](), Values()
    for value, at in values:
        with at.reading():
            if re.search(r"^\^|\\\.|\$$", value):
                raise TargetError(f"{quoted(value)} is for dstdom_regex; give squid.conf itself")
            if len(value) < 1024 and re.fullmatch(f"{_MATCHES_NOTHING}|{_BARE_IPV6}", value):
                idle.append((value, at))
            else:
                specs += with_subdomains(value[1:]) if value[0] == "." else [host_spec(value)]
    if idle:
        found.note(
            idle[0][1],
            f"squid matches no name with {abridged([quoted(value) for value, _ in idle], 5)}. It"
            " wants one name a line, with no port or final dot, .a.example for a whole domain, and"
            " brackets round an IPv6 address.",
        )
    return specs


def _blocks(value: str, at: Field) -> list[str]:
    """squid looks a name up when it starts, so here that stands for itself."""
    first, dash, last = value.partition("-")
    try:
        if dash:
            ends = ipaddress.ip_address(first), ipaddress.ip_address(last.partition("/")[0])
            return [str(block) for block in ipaddress.summarize_address_range(*ends)]
        return _WIDEST.get(value) or [str(ipaddress.ip_network(value, strict=False))]
    except (ValueError, TypeError):
        with at.reading():
            return [host_spec(value)]


def hosts_of(found: ImportedList, acl: Acl) -> list[str]:
    """Of one of HOST_TYPES."""
    values = acl.values(found)
    if acl.kind == "dst":
        return [block for value, at in values for block in _blocks(value, at)]
    if acl.kind.endswith("_regex"):
        return [spec for value, at in values for spec in regex_specs(found, value, at)]
    return domain_specs(found, values)
