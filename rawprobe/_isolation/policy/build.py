"""Builds a policy from a file, profiles and SPECs. Everything is checked here, before any probe."""

import os
import re
from collections.abc import Iterable
from functools import partial
from typing import Literal

from ..._errors import OptionError, PolicyError, TargetError
from ..._intervals import Intervals
from ..._net.addresses import Address
from ..._probing.options import checked_seconds
from ..._targets.ports import port_ranges
from ..._targets.syntax import Target, is_one_target, parse_targets
from ..._targets.tokenize import split_targets, split_words
from ..._text import MEBIBYTE, file_label, quoted, read_text
from ..scope.discovery import SOURCES
from . import profiles as built_in
from .proxy_urls import Proxy, parse_proxy
from .rules import DEFAULT_METHODS, EVERY_METHOD, Entry, Methods, Policy, Rule, RuleKind, parse_spec
from .tables import TomlTable, read_table, suggestion

MAX_POLICY_BYTES = MEBIBYTE
POLICY_KEYS = (
    "schema",
    "description",
    "include",
    "timeout",
    "except",
    "decoys",
    "proxies",
    "deny",
    "allow",
)
ALLOW_KEYS = ("name", "targets", "discover", "icmp", "tcp", "udp", "resolve", "except", "sample")
DENY_KEYS = (*ALLOW_KEYS, "reset")

_MORE_PORTS = "(?i)[0-9]+(?:-[0-9]+)?(?:/(?:tcp|udp))?"


def _entries(text: str, methods: Methods) -> list[Entry]:
    """Commas part SPECs, and also the ports within one."""
    specs: list[list[str]] = []
    for word in split_targets(text, with_port=True):
        if specs and ":" in specs[-1][0] and re.fullmatch(_MORE_PORTS, word):
            specs[-1].append(word)
        else:
            specs.append([word])
    if not specs:
        raise TargetError("a target is empty")
    return [parse_spec(",".join(spec), methods) for spec in specs]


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
    proxy = parse_proxy(text, "an entry")
    if proxy.problem:
        raise OptionError(f"an entry cannot be used: {proxy.problem}")
    return [proxy]


def _choices(text: str, known: Iterable[str], what: str) -> list[str]:
    words = split_words(text) or [text]
    for word in words:
        if word not in known:
            raise OptionError(f"there is no {what} {quoted(word)}; {suggestion(word, list(known))}")
    return words


def _profile_names(text: str) -> list[str]:
    return _choices(text, built_in.NAMES, "profile")


def _methods(table: TomlTable) -> Methods:
    if not table.values.keys() & {"icmp", "tcp", "udp"}:
        return DEFAULT_METHODS
    icmp = table.values.get("icmp", False)
    if not isinstance(icmp, bool):
        raise table.error("icmp", f"icmp must be true or false, without quotes, not {quoted(icmp)}")
    ports = {}
    for key in ("tcp", "udp"):
        with table.reading(key):
            ports[key] = Intervals(port_ranges(table.items(key)))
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
    entries = table.parsed("targets", partial(_entries, methods=methods))
    resolve = table.parsed("resolve", _names)
    discover = table.parsed("discover", partial(_choices, known=SOURCES, what="source"))
    if not (entries or discover or (resolve and methods.are_defaults)):
        raise table.error("", "nothing to probe; give the rule `targets`")
    if not methods.are_defaults:
        # A port in the target adds to the rule's methods, so that neither goes unprobed.
        entries += tuple(e._replace(methods=methods) for e in entries if e.methods != methods)
    reset = table.values.get("reset")
    if reset not in (None, "blocked"):
        raise table.error("reset", f'reset can only be "blocked", not {quoted(reset)}')
    subjects = [*(e.text for e in entries), *discover, *(f"resolve {t.text}" for t in resolve)]
    subjects = list(dict.fromkeys(subjects))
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
        excepted=table.parsed("except", partial(_entries, methods=EVERY_METHOD)),
        sample=_sample(table),
        resets_are_blocks=reset == "blocked",
        profile=profile,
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
    kinds: tuple[RuleKind, ...] = ("deny", "allow")
    return Policy(
        rules=tuple(_rule(rule, kind, profile) for kind in kinds for rule in table.subtables(kind)),
        profiles=table.parsed("include", _profile_names),
        excepted=table.parsed("except", partial(_entries, methods=EVERY_METHOD)),
        timeout=timeout,
        decoys=table.parsed("decoys", _decoys) if "decoys" in table.values else None,
        proxies=table.parsed("proxies", _proxies),
    )


def _profile_rules(names: Iterable[str], seen: set[str]) -> list[Rule]:
    rules: list[Rule] = []
    for name in names:
        if name not in seen:
            seen.add(name)
            profile = parse_policy(built_in.text(name), f"profile {name}", name)
            rules += [*profile.rules, *_profile_rules(profile.profiles, seen)]
    return rules


def as_list(given: object) -> list[object]:
    """For an argument that may be left out, be one value, or be several."""
    if isinstance(given, Iterable) and not (is_one_target(given) or isinstance(given, bytes)):
        return list(given)
    return [] if given is None else [given]


def _texts(given: object, argument: str) -> list[str]:
    items = as_list(given)
    for item in items:
        if not is_one_target(item):
            raise PolicyError(f"{argument} takes text or a list of texts, not {quoted(item)}")
    return [str(item) for item in items]


def _spec_rules(kind: RuleKind, specs: object) -> list[Rule]:
    return [
        Rule(kind, text.strip(), f"{kind} {quoted(text)}", tuple(_entries(text, DEFAULT_METHODS)))
        for text in _texts(specs, kind)
    ]


def build_policy(
    path: str | os.PathLike[str] | None = None,
    *,
    deny: object = None,
    allow: object = None,
    profiles: str | Iterable[str] | None = None,
    timeout: float | None = None,
) -> Policy:
    policy, source = Policy(), ""
    if path is not None:
        if not isinstance(path, str | os.PathLike):
            raise PolicyError(f"a policy is the path of a TOML file; for {quoted(path)} use deny=")
        source = file_label(path)
        policy = parse_policy(read_text(path, "policy", MAX_POLICY_BYTES, PolicyError), source)
    try:
        asked = [name for text in _texts(profiles, "profiles") for name in _profile_names(text)]
    except OptionError as error:
        raise PolicyError(str(error)) from None
    names = (*policy.profiles, *asked)
    rules = (*policy.rules, *_spec_rules("deny", deny), *_spec_rules("allow", allow))
    rules += tuple(_profile_rules(names, set()))
    if not rules and source:
        raise PolicyError(f"{source} is empty; add a [[deny]] rule or `include` a profile")
    if not rules:
        raise PolicyError(
            "nothing to check; give a policy file, a rule to deny, or a profile: "
            + ", ".join(built_in.NAMES)
        )
    if timeout is not None:
        policy = policy._replace(timeout=checked_seconds("timeout", timeout))
    return policy._replace(rules=rules, profiles=names)
