"""The `srt` dialect: the settings of Anthropic's sandbox runtime, and those of Claude Code."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..._errors import TargetError
from ..._targets.tokenize import refuse_url
from ..._text import quoted
from ..values import Field
from .deny_wins import denied_spec
from .imported import ImportedList, NoAllowList, host_spec, split_port
from .source import Source

_SRT_RULES = ("allowWrite", "allowRead", "denyRead", "denyWrite", "askRead", "askWrite")
_CLAUDE_RULES = ("allow", "deny", "ask")
_WHOLE_HOST_RULES = ("allowWrite", "denyRead", "askRead", *_CLAUDE_RULES)
_WEAKER = "enableWeakerNetworkIsolation"
_OTHER_PROXIES = ("httpProxyPort", "socksProxyPort")
_READ = (
    *("allowedDomains", "deniedDomains", "strictAllowlist", "allowManagedDomainsOnly"),
    *("allowAllUnixSockets", *_OTHER_PROXIES),
    # These change nothing about which hosts are permitted.
    *("deniedDomainReasons", "tlsTerminate", "mitmProxy", "parentProxy", "default", "covers"),
)
_LOST = (
    *("deniedResolvedAddresses", "allowUnixSockets"),
    *("allowLocalBinding", "allowLocalPorts", "allowMachLookup"),
)
# Claude Code's scopes, of which a higher one overrides a lower one.
_USER, _PROJECT, _LOCAL, _MANAGED = range(4)


class _Layer(NamedTuple):
    document: Field
    is_srt: bool
    scope: int | None
    """None if the file's name does not tell."""

    @property
    def sandbox(self) -> Field:
        return self.document if self.is_srt else self.document["sandbox"]

    @property
    def network(self) -> Field:
        return self.sandbox["network"]

    @property
    def is_projects(self) -> bool:
        return self.scope in (_PROJECT, _LOCAL)

    @property
    def rank(self) -> int:
        return _PROJECT if self.scope is None else self.scope


def _layer(source: Source) -> _Layer:
    document, path = source.json(), os.path.abspath(source.file)
    if document["network"].is_given and not document["sandbox"].is_given:
        return _Layer(document, True, None)
    document.refuse_misspelt(("network", "sandbox", "permissions"))
    sandbox = document["sandbox"].refuse_misspelt(("enabled", "network", "excludedCommands"))
    for key in (key for key in sandbox.keys() if "domain" in key.lower()):  # noqa: SIM118
        raise sandbox[key].error("has no effect here; the lists belong in sandbox.network")
    scopes = {
        _USER: os.path.realpath(path) == os.path.realpath(_users_settings()),
        _PROJECT: path.endswith("/.claude/settings.json"),
        _LOCAL: path.endswith("/settings.local.json"),
        _MANAGED: "/managed-settings." in path or sandbox["network"]["allowManagedDomainsOnly"],
    }
    return _Layer(document, False, next((scope for scope in scopes if scopes[scope]), None))


def _users_settings() -> str:
    folder = os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")
    return os.path.join(folder, "settings.json")


def _spec(entry: str, is_denied: bool, is_srt: bool) -> str:
    refuse_url(entry)
    if entry != entry.strip():
        raise TargetError(f"{quoted(entry)} matches no request; leave out the spaces")
    host, port = split_port(entry)
    if host == "*" and not is_denied:
        raise TargetError(f"{quoted(entry)} permits every host, so it filters nothing")
    spec = denied_spec(host, port) if is_denied else host_spec(host, port)
    if ":" in host and not host.startswith("["):
        raise TargetError(f"{quoted(entry)} needs brackets, as in [2001:db8::9]:443")
    if host.endswith("."):
        raise TargetError(f"{quoted(entry)} matches no request; leave out the final dot")
    if is_srt and not re.search("[.:]", host.removeprefix("*.")) and host not in ("localhost", "*"):
        raise TargetError(f"srt refuses {quoted(entry)}: a domain needs two labels or more")
    return spec


def _rule_hosts(rule: Field, is_srt: bool) -> Iterator[tuple[str, bool]]:
    """Each host of a rule on requests, and whether the rule covers every path and condition."""
    hosts, limits = rule, []
    if isinstance(rule.value, dict):
        hosts = rule["path" if is_srt else "domain"]
        limits = ["when", "unless"] + ["path", "access"] * (not is_srt)
        if not hosts:
            raise hosts.error("is missing, so the rule names no host")
    for each in hosts.each():
        with each.reading():
            refuse_url(each.text())
        host, slash, _ = each.text().partition("/")
        yield host, not (slash or any(rule[key] for key in limits))


def _entries(found: ImportedList, layer: _Layer) -> Iterator[tuple[str, Field, bool]]:
    """Each host with its place, and whether it is denied."""
    for key, action in ("allowedDomains", "allow"), ("deniedDomains", "deny"):
        yield from ((entry.text(), entry, action == "deny") for entry in layer.network[key])
        # Claude Code hands the domains of these to its sandbox too.
        for rule in () if layer.is_srt else layer.document["permissions"][action]:
            if match := re.fullmatch(r"WebFetch\(domain:(.*)\)", rule.text()):
                yield match[1], rule, action == "deny"
    for key in _SRT_RULES if layer.is_srt else _CLAUDE_RULES:
        for rule in layer.network[key]:
            for host, is_whole in _rule_hosts(rule, layer.is_srt):
                is_whole &= key in _WHOLE_HOST_RULES
                if not is_whole:
                    found.note(rule, f"Not checked: which requests to {host} {rule.path} covers.")
                elif key == "askRead":
                    found.note(
                        rule, f"{host} is refused until someone permits it, so it is denied."
                    )
                elif key == "ask":
                    found.note(rule, f"Not checked: that Claude Code asks about {host}.")
                if key.startswith("allow") or (is_whole and key != "ask"):
                    yield host, rule, not key.startswith("allow")
    if not layer.is_srt and layer.network["allow"]:
        found.note(
            layer.network["allow"], "sandbox.network.allow is read, but holds only on macOS."
        )


def _check_enabled(found: ImportedList, layers: list[_Layer]) -> bool:
    """Whether Claude Code's settings switch the sandbox on. Between equals, on wins."""
    switches = [(each.rank, each.sandbox["enabled"]) for each in layers]
    switches = [(rank, switch) for rank, switch in switches if switch.is_given]
    if not switches:
        unless = "Nothing is filtered unless another settings file sets sandbox.enabled."
        found.note(layers[0].document, unless)
        return False
    _, decisive = max(switches, key=lambda pair: (pair[0], pair[1].flag()))
    if not decisive.flag():
        raise decisive.error("is false, so nothing is filtered")
    for switch in (switch for _, switch in switches if not switch.flag()):
        found.note(switch, f"sandbox.enabled is false; {decisive.owner} is taken to override it.")
    return True


def _locks(layers: list[_Layer]) -> Iterator[tuple[Field, list[_Layer]]]:
    """Each setting by which Claude Code passes over what other layers permit, with those layers."""
    projects = [layer for layer in layers if layer.is_projects]
    for layer in layers:
        if layer.scope == _MANAGED:
            if (switch := layer.network["allowManagedDomainsOnly"]).flag():
                yield switch, [other for other in layers if other.scope != _MANAGED]
            if not (switch := layer.sandbox["allowUnsandboxedCommands"]).flag(default=True):
                yield switch, projects
        if layer.scope in (_USER, _MANAGED) and (switch := layer.network["strictAllowlist"]).flag():
            yield switch, projects


def _note_claude_code(found: ImportedList, layers: list[_Layer]) -> None:
    is_strict = False
    for layer in layers:
        if commands := layer.sandbox["excludedCommands"]:
            found.note(commands, "The commands in sandbox.excludedCommands run outside the filter.")
        managed_only = layer.network["allowManagedDomainsOnly"]
        if managed_only and layer.scope != _MANAGED:
            found.note(managed_only, f"{managed_only.path} counts only in managed settings.")
        is_strict |= managed_only.flag() and layer.scope == _MANAGED
        is_strict |= layer.network["strictAllowlist"].flag() and not layer.is_projects
    if not is_strict:
        may_ask = "Claude Code may ask about a name that is not listed, and then permit it."
        found.note(layers[0].document, may_ask)


def _read_layer(found: ImportedList, layer: _Layer, lock: Field | None) -> list[str]:
    """Returns what it permits. Under a lock only its denials count."""
    network, rules = layer.network, _SRT_RULES if layer.is_srt else _CLAUDE_RULES
    found.note_settings(network, (*_READ, *rules), _LOST)
    if layer.sandbox[_WEAKER]:
        weaker = f"Not carried over: {_WEAKER}, which opens a way round the proxy on macOS."
        found.note(layer.sandbox[_WEAKER], weaker)
    permitted = list[str]()
    for host, at, is_denied in _entries(found, layer):
        if is_denied or lock is None:
            with at.reading():
                (found.deny if is_denied else permitted).append(
                    _spec(host, is_denied, layer.is_srt)
                )
    if lock is not None:
        found.note(network, f"What it permits is left out, by {lock.path} in {lock.owner}.")
    for key in (key for key in _OTHER_PROXIES if network[key] and lock is None):
        raise network[key].error("hands the filtering to another proxy; give that proxy's list")
    return permitted


def read(found: ImportedList, *sources: Source) -> None:
    layers = [_layer(source) for source in sources]
    has_list = any(layer.network["allowedDomains"].is_given for layer in layers)
    if claude := [layer for layer in layers if not layer.is_srt]:
        has_list |= _check_enabled(found, claude)
        _note_claude_code(found, claude)
    locks = {layer: switch for switch, locked in _locks(claude) for layer in locked}
    only = [spec for layer in layers for spec in _read_layer(found, layer, locks.get(layer))]
    found.only.extend(only)
    sockets = [(layer, layer.network["allowAllUnixSockets"]) for layer in layers]
    sockets = [(k, v) for k, v in sockets if v.is_given and not (k in locks and v.flag())]
    if sockets:
        found.accept_sockets_if(max(sockets, key=lambda p: (p[0].rank, not p[1].flag()))[1])
    if not (only or has_list):
        raise NoAllowList(
            f"{sources[0].owner}: it has no allow list; srt's is network.allowedDomains, and Claude"
            " Code's is sandbox.network.allowedDomains"
        )
    if not only:
        found.note(sources[0], "The list of allowed domains is empty, so nothing is permitted.")
