"""The `codex` dialect: `[permissions.NAME.network.domains]` in Codex's config.toml."""

import re
from fnmatch import fnmatchcase
from typing import Any

from ..._errors import TargetError
from ..._targets.tokenize import refuse_url
from ..._text import abridged, printable, quoted
from .source import ImportedList, Source, host_spec, split_port

_FEATURE = "features.network_proxy"
_NEUTRAL = (
    *("enabled", "domains", "proxy_url", "socks_url", "enable_socks5", "enable_socks5_udp"),
    *("transparent_tcp", "allow_upstream_proxy", "dangerously_allow_non_loopback_proxy", "mitm"),
    "mode",
)
_LOST = ("unix_sockets", "dangerously_allow_all_unix_sockets", "allow_local_binding")
# tomllib takes time and memory by the square of a dotted key's length.
_LONG_KEY = r"""(?m)(?:^\[*+|[{,])(?:[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.){32}"""


def _document(source: Source) -> dict[str, Any]:
    import tomllib

    text = source.text()
    try:
        if re.search(_LONG_KEY, text):
            raise RecursionError
        return tomllib.loads(text)
    except ValueError as error:
        problem, _, place = str(error).partition(" (at ")
        line = re.match("line ([0-9]+)", place)
        raise source.syntax_error("TOML", problem, text, int(line[1]) if line else 0) from None
    except RecursionError:
        raise source.error("this is nested deeper than settings are") from None


def _chosen_profile(source: Source, document: dict[str, Any]) -> object:
    if source.choice is not None:
        return source.choice
    for key in ("sandbox_mode", "default_permissions"):
        if document.get(key) in ("danger-full-access", ":danger-full-access"):
            raise source.error("danger-full-access switches the sandbox off", key)
    names = list(source.table(document, "permissions"))
    if "default_permissions" not in document and len(names) > 1:
        listed = abridged([quoted(name) for name in names], 8)
        raise source.error(f"no default_permissions chooses among {listed}; add #PROFILE")
    return document.get("default_permissions", names[0] if names else None)


def _network_tables(source: Source, document: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """By place, for the profile and those that it extends. Later ones override earlier ones."""
    profiles, name = source.table(document, "permissions"), _chosen_profile(source, document)
    tables: dict[str, dict[str, Any]] = {}
    # A leading colon marks a built-in profile, and none of those lists a domain.
    while name is not None and not (isinstance(name, str) and name.startswith(":")):
        if not isinstance(name, str) or name not in profiles:
            listed = abridged([quoted(each) for each in profiles], 8) or "none"
            raise source.error(f"there is no profile {quoted(name)}; it has {listed}")
        place = f"permissions.{printable(name)}"
        if f"{place}.network" in tables:
            raise source.error("this profile extends itself", place)
        profile = source.table(profiles, name, place)
        source.refuse_misspelt(profile, ("network", "extends"), place)
        tables[f"{place}.network"] = source.table(profile, "network", f"{place}.network")
        name = profile.get("extends")
    return dict(reversed(tables.items()))


def _check_switches(
    source: Source, tables: dict[str, dict[str, Any]], feature: dict[str, Any]
) -> None:
    flags = [source.flag(table, "enabled", f"{place}.enabled") for place, table in tables.items()]
    has_network = next((flag for flag in reversed(flags) if flag is not None), None)
    is_filtered = source.flag(feature, "enabled", _FEATURE)
    if has_network is False:
        raise source.error("network.enabled is false, so there is no network and no list is used")
    if is_filtered is False:
        raise source.error("it is false, so nothing is filtered", _FEATURE)
    if has_network is None:
        source.note("No name is permitted unless another file sets the profile's network.enabled.")
    if is_filtered is None:
        source.note(f"Nothing is filtered unless {_FEATURE} is switched on elsewhere.")


def _pattern(entry: str) -> str:
    """As Codex compares it: in lower case, with no port and no final dot."""
    refuse_url(entry)
    return split_port(entry.strip().lower())[0].rstrip(".")


def _expanded(pattern: str) -> list[str]:
    return [pattern[3:], pattern[1:]] if pattern.startswith("**.") else [pattern]


def _actions(source: Source, tables: dict[str, dict[str, Any]]) -> dict[str, tuple[str, str]]:
    """For each pattern, "allow" or "deny", and its place."""
    actions: dict[str, tuple[str, str]] = {}
    for at, table in tables.items():
        source.check_settings(table, at, _NEUTRAL, _LOST)
        if table.get("mode") == "limited":
            source.note(f"Not carried over from {at}: the limit on HTTP methods.")
        # Codex reads the keys in sorted order, and of two spellings the later one stands.
        for entry, action in sorted(source.table(table, "domains", f"{at}.domains").items()):
            with source.reading(place := f"{at}.domains"):
                pattern = _pattern(entry)
                if isinstance(action, dict):
                    raise TargetError(f"put the name that begins {quoted(entry)} in quotes")
                if action not in ("allow", "deny"):
                    raise TargetError(
                        f'{quoted(entry)} must be "allow" or "deny", not {quoted(action)}'
                    )
            if split_port(entry)[1]:
                source.note(f"Codex ignores the port in {quoted(entry)}, and so does the check.")
            actions[pattern] = action, place
    return actions


def read(source: Source) -> ImportedList:
    document = _document(source)
    source.refuse_misspelt(document, ("permissions", "default_permissions", "features"), "")
    features = source.table(document, "features")
    source.refuse_misspelt(features, ("network_proxy",), "features")
    feature = features.get("network_proxy", {})
    feature = feature if isinstance(feature, dict) else {"enabled": feature}
    tables = _network_tables(source, document)
    _check_switches(source, tables, feature)
    actions = _actions(source, tables | {_FEATURE: feature})
    if not any(action == "allow" for action, _ in actions.values()):
        raise source.error(
            'it has no allow list; Codex\'s is "NAME" = "allow" in'
            " [permissions.PROFILE.network.domains]"
        )
    only, deny, globs = list[str](), list[str](), list[str]()
    for pattern, (action, place) in actions.items():
        with source.reading(place):
            for each in _expanded(pattern):
                if action == "allow":
                    only.append(host_spec(source.widened(each)))
                elif re.search("[*?]", each.removeprefix("*.")):
                    globs.append(each)
                else:
                    deny.append(host_spec(each))
    for glob in globs:
        deny += [name for name in only if fnmatchcase(name, glob)]
        source.note(f"The denied {quoted(glob)} is applied only to the entries that it matches.")
    return ImportedList(only, deny, source.notes)
