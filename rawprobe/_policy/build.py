"""Builds a policy from a file, profiles and SPECs. Everything is checked here, before any probe."""

import os
from collections.abc import Iterable
from functools import partial
from typing import Literal

from .._errors import OptionError, PolicyError, TargetError
from .._net.addresses import Address
from .._probing.options import checked_rate, checked_seconds
from .._targets.syntax import Target, is_one_target, parse_targets
from .._targets.tokenize import split_words
from .._text import MEBIBYTE, abridged, file_label, quoted, read_text
from . import profiles as built_in
from .allow_list import is_too_wide
from .dialects import read_allow_list
from .port_sets import ports_of
from .proxy_urls import Proxy, parse_proxy
from .rules import (
    ACCEPT_KINDS,
    DEFAULT_METHODS,
    EVERY_METHOD,
    SOURCES,
    Entry,
    Methods,
    Policy,
    Rule,
    RuleKind,
)
from .specs import parse_specs, socket_in
from .tables import TomlTable, read_table
from .values import suggestion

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


def _entries(text: str, methods: Methods) -> list[Entry]:
    return [] if socket_in(text) else parse_specs(text, methods)


def _sockets(text: str) -> list[str]:
    return [path] if (path := socket_in(text)) else []


def _patterns(text: str) -> list[Entry]:
    """For `only` and `except`, where no port means every port."""
    return parse_specs(text, EVERY_METHOD, wildcards=True)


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


def _choices(text: str, known: Iterable[str], what: str) -> list[str]:
    words = split_words(text) or [text]
    for word in words:
        if word not in known:
            raise OptionError(f"there is no {what} {quoted(word)}; {suggestion(word, list(known))}")
    return words


def _profile_names(text: str) -> list[str]:
    return _choices(text, built_in.NAMES, "profile")


def _accepted_kinds(text: str) -> list[str]:
    return _choices(text, ACCEPT_KINDS, "kind of way out")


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
    entries = table.parsed("targets", partial(_entries, methods=methods))
    sockets = table.parsed("targets", _sockets)
    resolve = table.parsed("resolve", _names)
    discover = table.parsed("discover", partial(_choices, known=SOURCES, what="source"))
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
        excepted=table.parsed("except", _patterns),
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
        profiles=table.parsed("include", _profile_names),
        excepted=table.parsed("except", _patterns),
        timeout=timeout,
        decoys=table.parsed("decoys", _decoys) if "decoys" in table.values else None,
        proxies=table.parsed("proxies", _proxies),
        only=table.parsed("only", _patterns) if "only" in table.values else None,
        rate=rate,
    ).accepting(table.parsed("accept", _accepted_kinds))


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
        Rule(
            kind,
            text.strip(),
            f"{kind} {quoted(text)}",
            tuple(_entries(text, DEFAULT_METHODS)),
            sockets=tuple(_sockets(text)),
        )
        for text in _texts(specs, kind)
    ]


def _with_allow_lists(policy: Policy, specs: list[str]) -> Policy:
    """They are read together, since what one settings file denies wins over what another allows."""
    imported = read_allow_list(*specs)
    only = [entry for text in imported.only for entry in _patterns(text)]
    return policy._replace(
        rules=(*policy.rules, *_spec_rules("deny", imported.deny)),
        only=(*(policy.only or ()), *only),
        notes=(*policy.notes, *imported.notes),
    ).accepting(imported.accept)


def _giving_way(rule: Rule, policy: Policy) -> Rule:
    """`internet` stands for all that is not permitted, so it leaves out what is.

    The other profiles name what must stay shut even where a list is careless enough to permit it.
    """
    if rule.profile != "internet":
        return rule
    permitted = [entry for entry in policy.only or () if entry.is_wildcard or entry.target.size > 1]
    # A public name may have any address, so it is in a range as wide as the world.
    wide = [entry for entry in permitted if is_too_wide(entry.target)]
    names = [entry.target for entry in rule.entries if entry.target.name]
    permitted += [entry._replace(target=name) for entry in wide for name in names]
    resolve = () if "lookups" in policy.accept else rule.resolve
    return rule._replace(excepted=(*rule.excepted, *permitted), resolve=resolve)


def _only_rule(policy: Policy, has_witness: bool) -> list[Rule]:
    if policy.only is None:
        return []
    if not has_witness and not any(rule.kind == "deny" for rule in policy.rules):
        raise PolicyError(
            "`only` needs targets that stand for everything else, and rawprobe probes only what it"
            " is told to; add --profile internet, or --deny with a host that you run"
        )
    name = abridged(list(dict.fromkeys(entry.text for entry in policy.only)), 3)
    return [Rule("only", name, "only", policy.only)] if policy.only else []


def build_policy(
    path: str | os.PathLike[str] | None = None,
    *,
    deny: object = None,
    allow: object = None,
    only: object = None,
    allow_lists: object = None,
    profiles: str | Iterable[str] | None = None,
    accept: str | Iterable[str] | None = None,
    timeout: float | None = None,
    rate: float | None = None,
    has_witness: bool = False,
) -> Policy:
    """With `has_witness` the policy may deny nothing itself, since the witness will be denied."""
    policy, source = Policy(), ""
    if path is not None:
        if not isinstance(path, str | os.PathLike):
            raise PolicyError(f"a policy is the path of a TOML file; for {quoted(path)} use deny=")
        source = file_label(path)
        policy = parse_policy(read_text(path, "policy", MAX_POLICY_BYTES, PolicyError), source)
    try:
        asked = [name for text in _texts(profiles, "profiles") for name in _profile_names(text)]
        kinds = [kind for text in _texts(accept, "accept") for kind in _accepted_kinds(text)]
    except OptionError as error:
        raise PolicyError(str(error)) from None
    names = (*policy.profiles, *asked)
    rules = (*policy.rules, *_spec_rules("deny", deny), *_spec_rules("allow", allow))
    policy = policy._replace(rules=rules, profiles=names).accepting(kinds)
    if only is not None:
        entries = (entry for text in _texts(only, "only") for entry in _patterns(text))
        policy = policy._replace(only=(*(policy.only or ()), *entries))
    if specs := _texts(allow_lists, "allow_lists"):
        policy = _with_allow_lists(policy, specs)
    of_profiles = [_giving_way(rule, policy) for rule in _profile_rules(names, set())]
    policy = policy._replace(rules=(*policy.rules, *of_profiles))
    policy = policy._replace(rules=(*policy.rules, *_only_rule(policy, has_witness)))
    if not policy.rules and not has_witness:
        raise PolicyError(
            f"{source} is empty; add a [[deny]] rule or `include` a profile"
            if source
            else "nothing to check; give a policy file, a rule to deny, or a profile: "
            + ", ".join(built_in.NAMES)
        )
    if timeout is not None:
        policy = policy._replace(timeout=checked_seconds("timeout", timeout))
    return policy if rate is None else policy._replace(rate=checked_rate(rate))
