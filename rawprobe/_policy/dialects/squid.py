"""The `squid` dialect: the file of `acl NAME dstdomain "FILE"`. `.x` is `x` and all below it."""

import re

from ..._errors import TargetError
from ..._text import abridged, quoted
from .source import ImportedList, Source, host_spec

_DIRECTIVE = r"(?:acl|http_access|http_port|include)\s"
# squid accepts these, and compares them with host names, which never look so.
_MATCHES_NOTHING = r"[^/]*\*[^/]*|[^:/]*:[0-9]+|[^/]+\.|[\w.-]+(?:\s+[\w.-]+)+"
_BARE_IPV6 = r"[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*"
_OPTIONS = ("-n", "-i", "+i")


def _specs(entry: str) -> list[str]:
    if not entry.startswith("."):
        return [host_spec(entry)]
    domain = host_spec(entry[1:])
    return [domain, host_spec(f"*.{domain}")]


def read(source: Source) -> ImportedList:
    only, idle = list[str](), list[str]()
    for number, line in enumerate(source.text().split("\n"), 1):
        entry = re.split(r"(?:^|\s)#", line, maxsplit=1)[0].strip()
        with source.reading(f"line {number}"):
            if re.match(_DIRECTIVE, entry):
                raise TargetError(
                    'this is squid.conf; give the FILE of its `acl NAME dstdomain "FILE"`'
                )
            if re.search(r"^\^|\\\.|\$$", entry):
                raise TargetError(f"{quoted(entry)} is for dstdom_regex, which cannot be read")
            if len(entry) < 1024 and re.fullmatch(f"{_MATCHES_NOTHING}|{_BARE_IPV6}", entry):
                idle.append(f"{quoted(entry)} (line {number})")
            elif entry and entry not in _OPTIONS:
                only += _specs(entry)
    advice = (
        f"squid matches no name with {abridged(idle, 5)}. It wants one name a line, with no port"
        " or final dot, .a.example for a whole domain, and brackets round an IPv6 address"
    )
    if not only:
        raise source.error(advice if idle else "it lists no domain")
    if idle:
        source.note(f"{advice}.")
    return ImportedList(only, [], source.notes)
