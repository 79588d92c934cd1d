"""The `tinyproxy` dialect: a filter file, or the tinyproxy.conf that names one."""

import re

from ..._text import quoted
from ..values import Field
from .host_patterns import from_basic, regex_specs
from .imported import ImportedList, host_spec
from .source import Source

_TYPES = ("bre", "ere", "fnmatch")
_DIRECTIVE = r"(?im)^[ \t]*(?:Port|Listen|Filter\w*|Allow|User|Timeout)[ \t]+[^\s#]"
_YES = ("yes", "on")


def _filter_of(found: ImportedList, source: Source) -> tuple[Source, str, bool]:
    """The file that tinyproxy.conf names, the type of its patterns, and if they are for URLs."""
    settings: dict[str, tuple[str, Field]] = {}
    for line, at in source.lines():
        if match := re.match(r'(\w+)\s+(?:"([^"]*)"|(\S+))', line):
            settings[match[1].lower()] = match[2] or match[3] or "", at

    def setting(name: str) -> tuple[str, Field]:
        value, at = settings.get(name, ("", source))
        return value.lower(), at

    if "filter" not in settings:
        raise source.refusal("it has no Filter, so nothing is filtered")
    default_deny, at = setting("filterdefaultdeny")
    if default_deny not in _YES:
        raise at.refusal("without `FilterDefaultDeny Yes` the filter is no allow list")
    if "connectport" in settings:
        ports = "ConnectPort does not limit plain HTTP, so every port is taken as permitted."
        found.note(settings["connectport"][1], ports)
    kind = setting("filtertype")[0] or ("ere" if setting("filterextended")[0] in _YES else "bre")
    by_url, at = setting("filterurls")
    if by_url in _YES:
        if kind == "fnmatch":
            raise at.refusal("with FilterURLs the globs are for URLs, which cannot be read")
        found.note(at, "With FilterURLs a loose pattern also matches the path of any host's URL.")
    return source.named(*settings["filter"], found), kind, by_url in _YES


def _specs(found: ImportedList, pattern: str, at: Field, kind: str) -> list[str]:
    if kind == "fnmatch":
        with at.reading():
            return [host_spec(found.widened(at, re.sub(r"\[[^\]]*\]", "?", pattern)))]
    if not kind and pattern.startswith("*"):
        raise at.refusal(f"{quoted(pattern)} is a glob; for `FilterType fnmatch` add #fnmatch")
    is_basic = kind == "bre" or (not kind and re.search(r"\\[(|]", pattern))
    return regex_specs(found, from_basic(pattern) if is_basic else pattern, at, pattern)


def _url_specs(found: ImportedList, pattern: str, at: Field, kind: str) -> list[str]:
    """The URL of a tunnel is HOST:PORT."""
    host, port = re.findall(r"^(.*?)(?::([0-9]+)\$)?$", pattern)[0]
    if "$" in host or (port and "|" in re.sub(r"\(.*\)", "", host)):
        found.note(at, f"`{pattern[:80]}` is left out: a URL is read only as HOST:PORT$.")
        return []
    with at.reading():
        specs = _specs(found, host + "$" * bool(port), at, kind)
        return [host_spec(spec, port or None) for spec in specs]


def read(found: ImportedList, source: Source) -> None:
    kind, by_url = source.choice or "", False
    if re.search(_DIRECTIVE, source.content):
        source, kind, by_url = _filter_of(found, source)
    else:
        found.note(source, "It is an allow list only with `FilterDefaultDeny Yes`.")
    if kind not in ("", *_TYPES):
        raise source.refusal(f"the type of a filter is {', '.join(_TYPES)}, not {quoted(kind)}")
    patterns = []
    for line, at in source.lines():
        # A pattern ends at a space or a comment.
        pattern, rest = re.findall(r"^((?:\\#|[^\s#])*)\s*([^#]?)", line)[0]
        if rest:
            found.note(at, f"tinyproxy reads this line only as far as {quoted(pattern)}.")
        patterns += [(pattern, at)] * bool(pattern)
    extended = (at for pattern, at in patterns if re.search(r"(?<!\\)[(|?+{]", pattern))
    if not kind and (first := next(extended, None)) is not None:
        found.note(first, "This is read as `FilterType ere` has it, which is not the default.")
    specs_of = _url_specs if by_url else _specs
    only = [spec for pattern, at in patterns for spec in specs_of(found, pattern, at, kind)]
    if not patterns:
        source.permits_nothing(found)
    elif not only:
        raise source.refusal(f"no pattern can be read as host names. {found.notes[-1]}")
    found.only.extend(only)
