"""What a check's pass claims, and how far that reaches."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from .._intervals import Intervals
from .._policy.rules import Policy
from .._targets.ports import port_ranges
from .model import OTHER_WAYS_RULE, WITNESS_RULE, Claim, ClaimKind, RuleResult


def port_counts(denying: Iterable[RuleResult]) -> list[int]:
    """For each target that was tried. TCP's and UDP's count apart."""
    tried = defaultdict[str, dict[str | None, list[tuple[int, int]]]](dict)
    for rule in denying:
        for finding in rule.findings:
            if finding.target and finding.evidence != "untested":
                ranges = tried[finding.target].setdefault(finding.protocol, [])
                ranges += port_ranges(finding.ports)
    return [sum(Intervals(ranges).size for ranges in each.values()) for each in tried.values()]


def denies_targets(rule: RuleResult) -> bool:
    """The witness stands for anywhere, and is no target that the user named."""
    return rule.kind == "deny" and rule.name not in (OTHER_WAYS_RULE, WITNESS_RULE)


def claim_of(policy: Policy, rules: Sequence[RuleResult]) -> Claim:
    """The reach is counted in the findings, so it is what was tried and not what was asked for."""
    denying = list(filter(denies_targets, rules))
    kind: ClaimKind = "none" if all(rule.kind == "allow" for rule in rules) else "targets"
    counts = port_counts(denying)
    return Claim(
        kind="sandbox" if policy.claims_sandbox else kind,
        targets=len(counts),
        fewest_ports=min(counts, default=0),
        most_ports=max(counts, default=0),
        sampled=any(part["probed"] != part["total"] for rule in denying for part in rule.coverage),
        listed=None if policy.only is None else len(policy.only),
        accepted=tuple(dict.fromkeys(policy.accept)),
    )
