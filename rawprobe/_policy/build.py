"""Builds a policy from a file, profiles and SPECs. Everything is checked here, before any probe."""

import os
from collections.abc import Iterable

from .._errors import OptionError, PolicyError
from .._probing.options import checked_rate, checked_seconds
from .._targets.syntax import is_one_target
from .._text import abridged, file_label, quoted
from . import profiles as built_in
from .allow_list import is_too_wide
from .rules import (
    DEFAULT_METHODS,
    Policy,
    Rule,
    RuleKind,
)
from .words import entries_in, kinds_in, patterns_in, profiles_in, sockets_in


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
            tuple(entries_in(text, DEFAULT_METHODS)),
            sockets=tuple(sockets_in(text)),
        )
        for text in _texts(specs, kind)
    ]


def _with_allow_lists(policy: Policy, specs: list[str]) -> Policy:
    """They are read together, since what one settings file denies wins over what another allows."""
    from .dialects import read_allow_list

    imported = read_allow_list(*specs)
    only = [entry for text in imported.only for entry in patterns_in(text)]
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
        from .policy_file import read_policy

        policy, source = read_policy(path), file_label(path)
    try:
        asked = [name for text in _texts(profiles, "profiles") for name in profiles_in(text)]
        kinds = [kind for text in _texts(accept, "accept") for kind in kinds_in(text)]
    except OptionError as error:
        raise PolicyError(str(error)) from None
    names = (*policy.profiles, *asked)
    rules = (*policy.rules, *_spec_rules("deny", deny), *_spec_rules("allow", allow))
    policy = policy._replace(rules=rules, profiles=names).accepting(kinds)
    if only is not None:
        entries = (entry for text in _texts(only, "only") for entry in patterns_in(text))
        policy = policy._replace(only=(*(policy.only or ()), *entries))
    if specs := _texts(allow_lists, "allow_lists"):
        policy = _with_allow_lists(policy, specs)
    if names:
        from .policy_file import profile_rules

        of_profiles = [_giving_way(rule, policy) for rule in profile_rules(names, set())]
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
