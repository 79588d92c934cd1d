"""The `codex` dialect: Codex's config.toml files, and an administrator's requirements.toml."""

import os
from collections.abc import Iterator

from ..._errors import TargetError
from ..._targets.tokenize import refuse_url
from ..._text import abridged, quoted
from ..values import Field, last_given
from .deny_wins import denied_spec
from .imported import ImportedList, NoAllowList, host_spec, split_port
from .source import Source

_FEATURE, _MANAGED = "features.network_proxy", "experimental_network"
_SOCKETS = "dangerously_allow_all_unix_sockets"
_READ = (
    *("enabled", "domains", "mode", _SOCKETS),
    # These change nothing about which hosts are permitted.
    *("proxy_url", "socks_url", "enable_socks5", "enable_socks5_udp", "transparent_tcp", "mitm"),
    *("allow_upstream_proxy", "dangerously_allow_non_loopback_proxy", "http_port", "socks_port"),
)
_MANAGED_LISTS = {"allowed_domains": "allow", "denied_domains": "deny"}
_MANAGED_ONLY = "managed_allowed_domains_only"
_LOST = ("unix_sockets", "allow_unix_sockets", "allow_local_binding")

_Actions = dict[str, tuple[str, Field]]
"""For each pattern, "allow" or "deny", and its place."""


def _chosen_profile(source: Source, files: list[Field], names: list[str]) -> str | None:
    if source.choice is not None:
        return source.choice
    mode, default = (
        last_given(file[key] for file in files) for key in ("sandbox_mode", "default_permissions")
    )
    for setting in (mode, default):
        if setting.text().removeprefix(":") == "danger-full-access":
            raise setting.refusal("danger-full-access switches the sandbox off")
    if not default and len(names) > 1:
        listed = abridged([quoted(name) for name in names], 8)
        raise source.refusal(f"no default_permissions chooses among {listed}; add #PROFILE")
    return default.text() or (names[0] if names else None)


def _profile_tables(found: ImportedList, source: Source, files: list[Field]) -> list[Field]:
    """The `network` of the profile and of those that it extends. Later ones override earlier."""
    held = {file: file["permissions"].keys() for file in files}
    names = list(dict.fromkeys(name for each in held.values() for name in each))
    name, chain = _chosen_profile(source, files, names), dict[str, list[Field]]()
    # A leading colon marks a built-in profile, and none of those lists a domain.
    while name and not name.startswith(":"):
        if name not in names:
            listed = abridged([quoted(each) for each in names], 8) or "none"
            raise source.refusal(f"there is no profile {quoted(name)}; it has {listed}")
        if name in chain:
            raise source.refusal(f"the profile {quoted(name)} extends itself")
        chain[name] = [
            file["permissions"][name].refuse_misspelt(("network", "extends")) for file in files
        ]
        name = last_given(profile["extends"] for profile in chain[name]).text()
    for file in (file for file in files if held[file] and chain.keys().isdisjoint(held[file])):
        found.note(file, "None of its profiles is in use, so they are not read.")
    return [profile["network"] for layers in reversed(chain.values()) for profile in layers]


def _no_network(found: ImportedList, files: list[Field], profiles: list[Field]) -> Field | None:
    """The setting by which commands have no network at all, if there is one."""
    mode = last_given(file["sandbox_mode"] for file in files)
    default = last_given(file["default_permissions"] for file in files)
    if profiles:
        switch = last_given(table["enabled"] for table in profiles)
    elif default:
        return default
    else:
        switch = last_given(file["sandbox_workspace_write"]["network_access"] for file in files)
        if mode.text() == "read-only" or (mode and not switch.is_given):
            return mode
    if not switch.is_given:
        unless = "No name is permitted unless another file sets the profile's network.enabled"
        found.note(files[0], f"{unless}, or sandbox_workspace_write.network_access.")
    return None if switch.flag(default=True) else switch


def _entries(table: Field) -> Iterator[tuple[str, str, Field]]:
    # Codex reads the keys in sorted order, and of two spellings the later one stands.
    for entry in sorted(table["domains"].keys()):
        action = table["domains"][entry].value
        at = Field(entry, table.owner, table["domains"].path, table.written)
        with at.reading():
            if isinstance(action, dict):
                raise TargetError(f"put the name that begins {quoted(entry)} in quotes")
            if action not in ("allow", "deny"):
                raise TargetError(
                    f'{quoted(entry)} must be "allow" or "deny", not {quoted(action)}'
                )
        yield entry, action, at
    for key, action in _MANAGED_LISTS.items():
        yield from ((at.text(), action, at) for at in table[key])


def _actions(found: ImportedList, tables: list[Field]) -> _Actions:
    actions: _Actions = {}
    for table in tables:
        if table.path == _MANAGED:
            known, lost = (*_READ, *_MANAGED_LISTS, _MANAGED_ONLY), (*_LOST, "review_domains")
            found.note_settings(table, known, lost)
        else:
            found.note_settings(table, _READ, _LOST)
        if table["mode"].value == "limited":
            limit = f"Not carried over from {table.path}: the limit on HTTP methods."
            found.note(table["mode"], limit)
        for entry, action, at in _entries(table):
            with at.reading():
                refuse_url(entry)
            # As Codex compares it: in lower case, with no port and no final dot.
            host, port = split_port(entry.strip().lower())
            if port:
                found.note(at, f"Codex ignores the port in {quoted(entry)}, and so does the check.")
            earlier, where = actions.get(pattern := host.rstrip("."), (action, at))
            if earlier != action and where.owner != at.owner:
                found.note(at, f"For {quoted(entry)} this is taken to override {where.owner}.")
            actions[pattern] = action, at
    return actions


def _is_users(source: Source) -> bool:
    folder = os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")
    return os.path.realpath(source.file) == os.path.realpath(f"{folder}/config.toml")


def _feature(file: Field) -> tuple[Field, Field]:
    """Its table and its switch. It may be written as the switch alone."""
    feature = file["features"].refuse_misspelt(("network_proxy",))["network_proxy"]
    if isinstance(feature.value, dict):
        return feature, feature["enabled"]
    return Field(None, file.owner), feature


def read(found: ImportedList, *sources: Source) -> None:
    top = ("permissions", "default_permissions", "features", "sandbox_workspace_write", _MANAGED)
    in_order = sorted(sources, key=_is_users, reverse=True)
    files = [source.toml().refuse_misspelt(top) for source in in_order]
    if legacy := last_given(file["profile"] for file in files):
        found.note(legacy, f"The settings under [profiles.{legacy.text()}] are not read.")
    profiles = _profile_tables(found, sources[0], files)
    features, switches = zip(*map(_feature, files), strict=True)
    managed = [file[_MANAGED] for file in files]
    own = _actions(found, [*profiles, *features])
    if (lock := last_given(table[_MANAGED_ONLY] for table in managed)).flag():
        if any(action == "allow" for action, _ in own.values()):
            found.note(lock, f"By {_MANAGED_ONLY}, what other settings permit is left out.")
        own = {pattern: value for pattern, value in own.items() if value[0] == "deny"}

    off, only = _no_network(found, files, profiles), list[str]()
    for pattern, (action, at) in (*own.items(), *_actions(found, managed).items()):
        with at.reading():
            for each in [pattern[3:], pattern[1:]] if pattern.startswith("**.") else [pattern]:
                if action == "deny":
                    found.deny.append(denied_spec(each))
                elif off is None:
                    only.append(host_spec(found.widened(at, each)))
    if off is not None:
        found.note(off, f"By {off.path} commands have no network, so nothing is permitted.")
        return
    is_filtered = last_given([*switches, *(table["enabled"] for table in managed)])
    if not is_filtered.flag(default=True):
        raise is_filtered.error("is false, so nothing is filtered")
    if not (only or is_filtered):
        raise NoAllowList(
            f'{sources[0].owner}: it has no allow list; Codex\'s is "NAME" = "allow" in'
            " [permissions.PROFILE.network.domains]"
        )
    if not is_filtered:
        found.note(files[0], f"Nothing is filtered unless {_FEATURE} is switched on elsewhere.")
    elif not only:
        found.note(files[0], "No domain is allowed, so nothing is permitted.")
    found.only.extend(only)
    found.accept_sockets_if(last_given(t[_SOCKETS] for t in (*profiles, *features, *managed)))
