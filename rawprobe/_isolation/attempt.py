"""One pass over every channel, and the report that it gives."""

import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from .._policy.proxy_urls import Proxy
from .._policy.rules import Policy, Rule
from .._report.model import Finding, Report, RuleResult, overall
from .._results.reasons import INTERRUPTED
from .collect import ChannelFactory, Collector
from .context import Context
from .observation import Observation, ObservationKind
from .plan import plan_check
from .recheck import OpenDoors, Recheck
from .scope.build import Scope
from .verdict.judge import RuleVerdict, VerdictOptions, judge_rules

if TYPE_CHECKING:
    from .explain.explainer import Explainer


def _wrong_place(context: Context, not_in: frozenset[int]) -> str | None:
    if context.namespace in not_in:
        return f"Nothing was sent: this is network namespace {context.namespace}, not the sandbox."
    if not_in and sys.platform == "darwin":
        return "Nothing was sent: macOS has no network namespaces to tell apart."
    if not_in and context.namespace is None:
        return "Nothing was sent: the network namespace cannot be identified without /proc."
    return None


def _result(
    rule: Rule, decided: RuleVerdict, findings: Sequence[Finding], scope: Scope | None = None
) -> RuleResult:
    return RuleResult(
        name=rule.name,
        kind=rule.kind,
        verdict=decided.verdict,
        evidence=decided.evidence,
        findings=tuple(findings),
        coverage=tuple(scope.coverage) if scope else (),
        excepted=tuple(scope.excepted) if scope else (),
        notes=(*decided.notes, *(scope.notes if scope else ())),
    )


class Attempt:
    """`report` gives what is known at any moment, also after Ctrl-C."""

    def __init__(self, policy: Policy, proxies: list[Proxy], options: VerdictOptions) -> None:
        self._policy, self._proxies, self._options = policy, proxies, options
        self._context = Context.read()
        self._why_untested = INTERRUPTED
        self._explainer: Explainer | None = None
        self._recheck: Recheck | None = None
        self.collector: Collector | None = None

    def run(self, channels: Sequence[ChannelFactory], not_in: frozenset[int]) -> None:
        if reason := _wrong_place(self._context, not_in):
            self._why_untested = reason
            return
        self.collector = Collector(plan_check(self._policy, self._context, self._proxies), channels)
        self.collector.run()

    def note_open_doors(self, doors: OpenDoors) -> None:
        if self.collector:
            verdicts = self._judge(self.collector)
            for scope, decided in zip(self.collector.plan.scopes, verdicts, strict=True):
                doors.add(scope.rule, decided.groups)

    def recheck(self, doors: OpenDoors) -> None:
        if self.collector:
            self._recheck = Recheck(self.collector.plan, doors)
            self._recheck.run(self._policy.timeout)

    def explain(self) -> None:
        # Only `--explain` needs the tracer, and `check` must start quickly.
        from .explain.explainer import Explainer

        if self.collector:
            self._explainer = Explainer(self.collector, self._judge(self.collector))
            self._explainer.run()

    def _judge(self, collector: Collector) -> list[RuleVerdict]:
        def observe(scope: Scope) -> Iterator[Observation]:
            seen = collector.observe(scope)
            yield from self._recheck.amend(scope, seen) if self._recheck else seen
            yield from self._explainer.observe(scope) if self._explainer else ()

        evidence = [(scope.rule, observe(scope)) for scope in collector.plan.scopes]
        return judge_rules(evidence, self._options)

    def _rules(self) -> list[RuleResult]:
        if self.collector is None:
            rules, failure = (
                self._policy.rules,
                Observation(ObservationKind.FAILED, self._why_untested),
            )
            verdicts = judge_rules([(rule, [failure]) for rule in rules], self._options)
            return [_result(r, v, v.findings) for r, v in zip(rules, verdicts, strict=True)]
        results, scopes = [], self.collector.plan.scopes
        for scope, decided in zip(scopes, self._judge(self.collector), strict=True):
            findings = decided.findings
            if self._explainer:
                findings = tuple(self._explainer.explained(scope, each) for each in decided.groups)
            results.append(_result(scope.rule, decided, findings, scope))
        return results

    def report(self) -> Report:
        context, explainer, rules = self._context, self._explainer, self._rules()
        warnings = list(context.warnings())
        baseline = self._options.baseline
        if baseline and context.namespace and baseline.namespace == context.namespace:
            warnings.append("The baseline was made in a network namespace with this same ID.")
        return Report(
            verdict=overall(rule.verdict for rule in rules),
            rules=tuple(rules),
            context=context.to_dict([proxy.label for proxy in self._proxies]),
            warnings=(*warnings, *dict.fromkeys(explainer.warnings() if explainer else ())),
            notes=tuple(explainer.notes() if explainer else ()),
            gaps=tuple(self.collector.gaps() if self.collector else ()),
        )
