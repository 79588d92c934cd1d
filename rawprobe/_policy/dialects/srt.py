"""The `srt` dialect: the settings of Anthropic's sandbox runtime, and those of Claude Code."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ..._errors import PolicyError, TargetError
from ..._targets.tokenize import refuse_url
from ..._text import quoted
from .source import ImportedList, Source, host_spec, split_port

_LISTS = ("allowedDomains", "deniedDomains")
_DECISIVE = (*_LISTS, "network", "sandbox", "permissions", "allow", "deny")
_WEAKER = "enableWeakerNetworkIsolation"
_OTHER_PROXIES = ("httpProxyPort", "socksProxyPort")
# These change nothing about which hosts are permitted.
_NEUTRAL = (
    *("deniedDomainReasons", "strictAllowlist", "allowManagedDomainsOnly"),
    *("tlsTerminate", "mitmProxy", "parentProxy"),
)
_LOST = (
    *("deniedResolvedAddresses", "allowUnixSockets", "allowAllUnixSockets"),
    *("allowLocalBinding", "allowMachLookup"),
)


def _spec(entry: str, is_denied: bool, is_srt: bool) -> str:
    refuse_url(entry)
    if entry != entry.strip():
        raise TargetError(f"{quoted(entry)} matches no request; leave out the spaces")
    host, port = split_port(entry)
    if host == "*":
        if not is_denied:
            raise TargetError(f"{quoted(entry)} permits every host, so it filters nothing")
        host_spec("any", port)
        return entry
    spec = host_spec(host, port)
    if ":" in host and not host.startswith("["):
        raise TargetError(f"{quoted(entry)} needs brackets, as in [2001:db8::9]:443")
    if host.endswith("."):
        raise TargetError(f"{quoted(entry)} matches no request; leave out the final dot")
    if is_srt and not re.search("[.:]", host.removeprefix("*.")) and host != "localhost":
        raise TargetError(f"srt refuses {quoted(entry)}: a domain needs two labels or more")
    return spec


def _texts(source: Source, table: dict[str, Any], key: str, at: str) -> Iterator[tuple[str, str]]:
    """Each string of a list, with its place."""
    items = table.get(key, [])
    if not isinstance(items, list):
        raise source.error(f"must be a list in square brackets, not {quoted(items)}", f"{at}.{key}")
    for position, item in enumerate(items):
        place = f"{at}.{key}[{position}]"
        if not isinstance(item, str):
            raise source.error(f"must be text in quotes, not {quoted(item)}", place)
        yield item, place


def _web_fetch_rules(
    source: Source, document: dict[str, Any], key: str
) -> Iterator[tuple[str, str]]:
    """Claude Code hands the domains of these to its sandbox too."""
    for rule, place in _texts(source, source.table(document, "permissions"), key, "permissions"):
        if match := re.fullmatch(r"WebFetch\(domain:(.*)\)", rule):
            yield match[1], place


def _check_claude_code(source: Source, sandbox: dict[str, Any], network: dict[str, Any]) -> None:
    source.refuse_misspelt(sandbox, ("enabled", "network", "excludedCommands"), "sandbox")
    is_enabled = source.flag(sandbox, "enabled", "sandbox.enabled")
    if is_enabled is False:
        raise source.error("it is false, so nothing is filtered", "sandbox.enabled")
    if is_enabled is None:
        source.note("Nothing is filtered unless another settings file sets sandbox.enabled.")
    if sandbox.get("excludedCommands"):
        source.note("The commands in sandbox.excludedCommands run outside the filter.")
    if not (network.get("strictAllowlist") or network.get("allowManagedDomainsOnly")):
        source.note("Claude Code may ask about a name that is not listed, and then permit it.")


def _document(source: Source) -> dict[str, Any]:
    def table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        """The programs keep the last, so they filter otherwise than was meant."""
        found = dict(pairs)
        for key, value in pairs:
            if key in _DECISIVE and value != found[key]:
                raise source.error(f"the key {quoted(key)} is given twice; join the two")
        return found

    text = source.text()
    try:
        document = json.loads(text, object_pairs_hook=table)
    except PolicyError:
        raise
    except json.JSONDecodeError as error:
        raise source.syntax_error("JSON", error.msg, text, error.lineno) from None
    except (RecursionError, ValueError):
        raise source.error("this is nested deeper, or has longer numbers, than settings") from None
    if not isinstance(document, dict):
        raise source.error("these are not settings; they begin with {")
    return document


def read(source: Source) -> ImportedList:
    document = _document(source)
    is_srt = "network" in document and "sandbox" not in document
    holder = document if is_srt else source.table(document, "sandbox")
    at = "network" if is_srt else "sandbox.network"
    network = source.table(holder, "network", at)
    source.check_settings(network, at, (*_LISTS, *_OTHER_PROXIES, *_NEUTRAL), _LOST)
    for key in _OTHER_PROXIES:
        if network.get(key):
            problem = "it hands the filtering to another proxy; give that proxy's list"
            raise source.error(problem, f"{at}.{key}")
    if holder.get(_WEAKER):
        source.note(f"Not carried over: {_WEAKER}, which opens a way round the proxy on macOS.")
    allowed, denied = (list(_texts(source, network, key, at)) for key in _LISTS)
    if not is_srt:
        source.refuse_misspelt(document, ("network", "sandbox", "permissions"), "")
        _check_claude_code(source, holder, network)
        allowed += _web_fetch_rules(source, document, "allow")
        denied += _web_fetch_rules(source, document, "deny")
    if not allowed and "allowedDomains" not in network:
        source.error_if_alone = source.error(
            "it has no allow list; srt's is network.allowedDomains, and Claude Code's is"
            " sandbox.network.allowedDomains"
        )
        if not denied:
            raise source.error_if_alone
    elif not allowed:
        source.note(f"{at}.allowedDomains is empty, so nothing is permitted.")
    imported = ImportedList([], [], source.notes)
    for entries, specs in ((allowed, imported.only), (denied, imported.deny)):
        for entry, place in entries:
            with source.reading(place):
                specs.append(_spec(entry, specs is imported.deny, is_srt))
    return imported
