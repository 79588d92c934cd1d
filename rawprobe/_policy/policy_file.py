"""Reads a policy from TOML: a user's file, or a built-in profile."""

import os
from collections.abc import Iterable
from functools import partial
from typing import Literal

from .._errors import OptionError, PolicyError, TargetError
from .._net.addresses import Address
from .._probing.options import checked_rate, checked_seconds
from .._targets.syntax import Target, parse_targets
from .._text import MEBIBYTE, file_label, quoted
from .._text_file import read_text
from . import profiles as built_in
from .port_sets import ports_of
from .proxy_urls import Proxy, parse_proxy
from .rules import (
    DEFAULT_METHODS,
    SOURCES,
    Methods,
    Policy,
    Rule,
    RuleKind,
)
from .tables import TomlTable, read_table
from .words import choices_in, entries_in, kinds_in, patterns_in, profiles_in, sockets_in

MAX_POLICY_BYTES = MEBIBYTE
POLICY_KEYS = (
    "schema",
    "description",
    "include",
    "timeout",
    "rate",
    "only",
    "except",
    "accept",
    "decoys",
    "proxies",
    "deny",
    "allow",
)
ALLOW_KEYS = ("name", "targets", "discover", "icmp", "tcp", "udp", "resolve", "except", "sample")
DENY_KEYS = (*ALLOW_KEYS, "reset")


def _names(text: str) -> list[Target]:
    targets = list(parse_targets(text))
    for target in targets:
        if not target.name:
            raise TargetError(f"{quoted(target.text)} is an address; put it under `targets`")
    return targets


def _decoys(text: str) -> list[Address]:
    decoys = []
    for target in parse_targets(text):
        if target.first is None or target.size > 1 or target.first.is_loopback:
            raise TargetError(f"{quoted(target.text)} is not one address outside this machine")
        decoys.append(target.first)
    return decoys


def _proxies(text: str) -> list[Proxy]:
    proxy = parse_proxy(text, "the policy")
    if proxy.problem:
        raise OptionError(f"an entry cannot be used: {proxy.problem}")
    return [proxy]


def _methods(table: TomlTable) -> Methods:
    if not table.values.keys() & {"icmp", "tcp", "udp"}:
        return DEFAULT_METHODS
    icmp = table.values.get("icmp", False)
    if not isinstance(icmp, bool):
        raise table.error("icmp", f"icmp must be true or false, without quotes, not {quoted(icmp)}")
    ports = {}
    for key in ("tcp", "udp"):
        with table.reading(key):
            ports[key] = ports_of(table.items(key), key)
    methods = Methods(icmp, ports["tcp"], ports["udp"])
    if not methods.size:
        raise table.error("", "nothing to probe; give `tcp` or `udp` ports, or `icmp = true`")
    return methods


def _sample(table: TomlTable) -> int | Literal["all"] | None:
    sample = table.values.get("sample")
    if sample == "all":
        return "all"
    if sample is None or (type(sample) is int and 1 <= sample <= 65536):
        return sample
    raise table.error("sample", f'sample must be "all" or from 1 to 65,536, not {quoted(sample)}')


def _rule(table: TomlTable, kind: RuleKind, profile: str) -> Rule:
    table.refuse_unknown(DENY_KEYS if kind == "deny" else ALLOW_KEYS, POLICY_KEYS)
    methods = _methods(table)
    entries = table.parsed("targets", partial(entries_in, methods=methods))
    sockets = table.parsed("targets", sockets_in)
    resolve = table.parsed("resolve", _names)
    discover = table.parsed("discover", partial(choices_in, known=SOURCES, what="source"))
    if not (entries or discover or ((resolve or sockets) and methods.are_defaults)):
        raise table.error("", "nothing to probe; give the rule `targets`")
    if not methods.are_defaults:
        # A port in the target adds to the rule's methods, so that neither goes unprobed.
        entries += tuple(e._replace(methods=methods) for e in entries if e.methods != methods)
    reset = table.values.get("reset")
    if reset not in (None, "blocked"):
        raise table.error("reset", f'reset can only be "blocked", not {quoted(reset)}')
    subjects = [*(e.text for e in entries), *discover, *(f"resolve {t.text}" for t in resolve)]
    subjects = list(dict.fromkeys([*subjects, *(f"unix:{path}" for path in sockets)]))
    name = table.values.get("name", ", ".join(subjects[:3]) + ", ..." * (len(subjects) > 3))
    if not isinstance(name, str) or not name.strip():
        raise table.error("name", f"name must be some text, not {quoted(name)}")
    return Rule(
        kind=kind,
        name=name,
        place=table.place,
        entries=entries,
        resolve=resolve,
        discover=discover,
        methods=methods,
        excepted=table.parsed("except", patterns_in),
        sample=_sample(table),
        resets_are_blocks=reset == "blocked",
        profile=profile,
        sockets=sockets,
    )


def parse_policy(text: str, source: str, profile: str = "") -> Policy:
    """The profiles that it includes are named, not yet expanded."""
    table = read_table(text, source)
    if table.values.get("schema", 1) != 1:
        raise table.error("schema", "this release reads only `schema = 1`; upgrade rawprobe")
    table.refuse_unknown(POLICY_KEYS)
    table.parsed("description", lambda text: [text])
    if isinstance(timeout := table.values.get("timeout", Policy().timeout), str):
        advice = "without quotes or a unit"
        raise table.error("timeout", f"timeout must be seconds {advice}, not {quoted(timeout)}")
    with table.reading("timeout"):
        timeout = checked_seconds("timeout", timeout)
    with table.reading("rate"):
        rate = checked_rate(table.values.get("rate"))
    kinds: tuple[RuleKind, ...] = ("deny", "allow")
    return Policy(
        rules=tuple(_rule(rule, kind, profile) for kind in kinds for rule in table.subtables(kind)),
        profiles=table.parsed("include", profiles_in),
        excepted=table.parsed("except", patterns_in),
        timeout=timeout,
        decoys=table.parsed("decoys", _decoys) if "decoys" in table.values else None,
        proxies=table.parsed("proxies", _proxies),
        only=table.parsed("only", patterns_in) if "only" in table.values else None,
        rate=rate,
    ).accepting(table.parsed("accept", kinds_in))


def read_policy(path: str | os.PathLike[str]) -> Policy:
    return parse_policy(read_text(path, "policy", MAX_POLICY_BYTES, PolicyError), file_label(path))


def profile_rules(names: Iterable[str], seen: set[str]) -> list[Rule]:
    rules: list[Rule] = []
    for name in names:
        if name not in seen:
            seen.add(name)
            profile = parse_policy(built_in.text(name), f"profile {name}", name)
            rules += [*profile.rules, *profile_rules(profile.profiles, seen)]
    return rules
