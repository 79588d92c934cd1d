"""The first line of a report, and of each rule: what is claimed, in plain words."""

from collections.abc import Sequence

from .._policy.rules import Policy
from .._text import abridged, plural
from .claim import claim_of, denies_targets, port_counts
from .model import NOT_RUN, OTHER_WAYS_RULE, WITNESS_RULE, Claim, Report, RuleResult, is_placeholder
from .outline import Line

_RESULTS = {
    "deny": {"pass": "blocked", "fail": "not blocked"},
    "allow": {"pass": "works", "fail": "does not work"},
    "only": {"pass": "nothing unlisted got through", "fail": "more gets through than is listed"},
    OTHER_WAYS_RULE: {"pass": "none found", "fail": "found"},
}


def result_words(rule: RuleResult) -> str:
    if rule.verdict == "inconclusive":
        return "not proven"
    # Silence is weaker evidence than a refusal.
    if (rule.kind, rule.verdict, rule.evidence) == ("deny", "pass", "silent"):
        return "not reached"
    results = _RESULTS.get(rule_label(rule)) or _RESULTS.get(rule.kind, _RESULTS["deny"])
    return results[rule.verdict]


def rule_label(rule: RuleResult) -> str:
    is_ours = rule.kind == "deny" and rule.name in (OTHER_WAYS_RULE, NOT_RUN)
    return rule.name if is_ours else f"{rule.kind} {rule.name}"


def rule_title(rule: RuleResult, verbose: bool = False) -> Line:
    words = result_words(rule) + f" ({rule.evidence})" * verbose
    return Line(words, rule.verdict.upper(), rule_label(rule))


def _agreeing(count: int, one: str, many: str) -> str:
    return one if count == 1 else many


def _reach(claim: Claim, report: Report) -> str:
    if swept := port_counts(rule for rule in report.rules if rule.name == WITNESS_RULE):
        return f"nothing else reached the witness on {plural(max(swept), 'port')}"
    if not claim.targets:
        has_list = any(rule.kind == "only" for rule in report.rules)
        return "only listed names and near misses were tried" if has_list else "no target was tried"
    were = _agreeing(claim.targets, "was", "were")
    words = f"{plural(claim.targets, 'denied target')} {were} not reached"
    if claim.most_ports:
        are_uneven = claim.fewest_ports < claim.most_ports
        words += f" on {'up to ' * are_uneven}{plural(claim.most_ports, 'port')}"
    return words + ", with ranges only sampled" * claim.sampled


def passed_words(report: Report) -> str:
    claim = _claim(report)
    if claim.kind == "none":
        return "no isolation was tested, as the policy denies nothing"
    whole = "the whole sandbox kept to its policy; " * (claim.kind == "sandbox")
    return whole + _reach(claim, report)


def _claim(report: Report) -> Claim:
    """A report from before there were claims spoke only for its targets."""
    return report.claim or claim_of(Policy(), report.rules)


def _leak_words(claim: Claim, leaking: list[RuleResult]) -> str:
    denying = filter(denies_targets, leaking)
    count = len({f.target for r in denying for f in r.findings if f.verdict == "fail"} - {""})
    if not count:
        return "the sandbox has a way out that its policy does not permit"
    total = max(count, claim.targets)
    which = "the denied target" if total == 1 else f"{count:,} of {total:,} denied targets"
    whole = "the sandbox has a way out; " * (claim.kind == "sandbox")
    return f"{whole}{which} {_agreeing(count, 'is', 'are')} not blocked"


def _troubled_words(report: Report) -> str:
    claim, failed = _claim(report), [rule for rule in report.rules if rule.verdict == "fail"]
    if leaking := [rule for rule in failed if rule.kind != "allow"]:
        parts = [_leak_words(claim, leaking)]
    elif any(map(is_placeholder, report.rules)):
        parts = [NOT_RUN]
    elif claim.kind == "none":
        parts = ["no isolation was tested"]
    elif failed:
        parts = ["no leak was found"]
    elif claim.kind == "sandbox":
        parts = ["the sandbox is not proven isolated"]
    else:
        parts = ["the denied targets are not proven blocked"]
    if down := len(failed) - len(leaking):
        parts.append(f"{plural(down, 'allow rule')} {_agreeing(down, 'does', 'do')} not work")
    doubts = sum(rule.verdict == "inconclusive" for rule in report.rules)
    if report.interrupted:
        parts.append("the check was interrupted")
    elif doubts and len(report.rules) > 1:
        parts.append(f"{doubts:,} of {plural(len(report.rules), 'rule')} in doubt")
    return "; ".join(parts)


def headline(report: Report) -> str:
    words = passed_words(report) if report else _troubled_words(report)
    return f"{report.verdict.upper()}: {words}"


def accepted_words(kinds: Sequence[str], most: int = 8) -> str:
    return f"Accepted, so not shown to be shut: {abridged(kinds, most)}"
