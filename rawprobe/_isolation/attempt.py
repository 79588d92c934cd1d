"""One pass over every stage, and the report that it gives."""

import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from .._evidence.experiments import Conclusion, Result
from .._evidence.replies import INTERRUPTED, not_sent
from .._policy.proxy_urls import Proxy
from .._policy.rules import Policy
from .._report.model import OTHER_WAYS_RULE, Gap, Report, RuleResult, overall
from .._report.wording.findings import FindingGroup, group, rule_result
from .._report.wording.gaps import gap
from .._report.wording.reasons import NOTES
from .context import Context
from .judge.rules import VerdictOptions, judge, open_ways, untested
from .plan.check_plan import plan_check
from .run import Run, Stage

if TYPE_CHECKING:
    from .explain.explainer import Explainer
    from .recheck import SeenOpen


def _wrong_place(context: Context, not_in: frozenset[int]) -> str | None:
    if context.namespace in not_in:
        return f"Nothing was sent: this is network namespace {context.namespace}, not the sandbox."
    if not_in and sys.platform == "darwin":
        return "Nothing was sent: macOS has no network namespaces to tell apart."
    if not_in and context.namespace is None:
        return "Nothing was sent: the network namespace cannot be identified without /proc."
    return None


def _endpoints(conclusion: Conclusion) -> tuple[object, ...]:
    topic = conclusion.topic
    return topic.rule, topic.protocol, conclusion.subject.route, conclusion.experiment.endpoints


class Attempt:
    """`report` gives what is known at any moment, also after Ctrl-C."""

    def __init__(self, policy: Policy, proxies: list[Proxy], options: VerdictOptions) -> None:
        self._policy, self._proxies, self._options = policy, proxies, options
        self._context = Context.read()
        self._why_untested = INTERRUPTED
        self._explainer: Explainer | None = None
        self._later: list[Run] = []
        """Those that look again at what this one found."""
        self.run: Run | None = None

    def go(self, stages: Sequence[Stage], not_in: frozenset[int]) -> None:
        if reason := _wrong_place(self._context, not_in):
            self._why_untested = not_sent("message", reason)
            return
        plan = plan_check(self._policy, self._context, self._proxies, self._options.baseline)
        self.run = Run(plan)
        self.run.go(stages)

    def _again(self, stage: Stage) -> None:
        assert self.run
        self._later.append(Run(self.run.plan))
        self._later[-1].go([stage])

    def note_open(self, seen_open: "SeenOpen") -> None:
        if self.run:
            for scope, (groups, _) in zip(self.run.plan.scopes, self._judged(), strict=True):
                seen_open.add(scope.rule, groups)

    def recheck(self, seen_open: "SeenOpen") -> None:
        if self.run:
            self._again(seen_open.probe_again)

    def explain(self) -> None:
        # Only `--explain` needs the tracer, and `check` must start quickly.
        from .explain.explainer import Explainer

        if self.run:
            self._explainer = Explainer(self.run.plan, [groups for groups, _ in self._judged()])
            self._explainer.run()

    def _conclusions(self) -> Iterator[Conclusion]:
        assert self.run
        # What a second look found open must not also be shown as blocked.
        later = (each for run in self._later for each in run.conclusions)
        reopened = {_endpoints(each) for each in later if each.result is Result.LEAK}
        for run in (self.run, *self._later):
            for each in run.conclusions:
                if not (reopened and each.result is Result.QUIET and _endpoints(each) in reopened):
                    yield each
            if not run.is_complete:
                yield from untested([scope.rule for scope in run.plan.scopes], INTERRUPTED)
        yield from self._explainer.leaks() if self._explainer else ()

    def _judged(self) -> Iterator[tuple[list[FindingGroup], list[str]]]:
        """For each rule, its findings and its notes."""
        rules = [s.rule for s in self.run.plan.scopes] if self.run else self._policy.rules
        conclusions = self._conclusions() if self.run else untested(rules, self._why_untested)
        for judgements, notes in judge(rules, conclusions, self._options):
            yield group(judgements), [NOTES[key] for key in notes]

    def _rules(self) -> Iterator[RuleResult]:
        if self.run is None:
            for rule, (groups, _) in zip(self._policy.rules, self._judged(), strict=True):
                yield rule_result(rule.name, rule.kind, (each.finding for each in groups))
            return
        explainer = self._explainer
        for scope, (groups, notes) in zip(self.run.plan.scopes, self._judged(), strict=True):
            yield rule_result(
                scope.rule.name,
                scope.rule.kind,
                (explainer.explained(each) if explainer else each.finding for each in groups),
                coverage=tuple(scope.coverage),
                excepted=tuple(scope.excepted),
                notes=(*notes, *scope.notes),
            )

    def _other_ways(self) -> tuple[list[RuleResult], list[Gap]]:
        """One more rule for those that block the pass, and a gap for each kind that is accepted."""
        blocking, accepted = [], dict[str, list[str]]()
        for way in open_ways(self.run.conclusions if self.run else ()):
            topic = way.conclusion.topic
            if topic.variation in self._policy.accept:
                accepted.setdefault(topic.variation, []).append(topic.target)
            else:
                blocking.append(way)
        findings = [each.finding for each in group(blocking)]
        rules = [rule_result(OTHER_WAYS_RULE, "deny", findings)] if findings else []
        return rules, [gap(kind, list(dict.fromkeys(each))) for kind, each in accepted.items()]

    def report(self) -> Report:
        context, explainer, baseline = self._context, self._explainer, self._options.baseline
        other_ways, accepted = self._other_ways()
        rules = (*self._rules(), *other_ways)
        warnings = list(context.warnings())
        if baseline and context.namespace and baseline.namespace == context.namespace:
            warnings.append("The baseline was made in a network namespace with this same ID.")
        return Report(
            verdict=overall(rule.verdict for rule in rules),
            rules=rules,
            context=context.to_dict([proxy.label for proxy in self._proxies]),
            warnings=(*warnings, *dict.fromkeys(explainer.warnings() if explainer else ())),
            notes=tuple(explainer.notes() if explainer else ()),
            gaps=tuple(dict.fromkeys([*accepted, *(self.run.gaps if self.run else ())])),
        )
