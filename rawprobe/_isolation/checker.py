"""Runs a check: once, until it passes, or for a while."""

import re
import sys
import time
from typing import TYPE_CHECKING

from .._errors import OptionError
from .._net import cancellation
from .._probing.options import checked_seconds
from .._results.reasons import INTERRUPTED
from .._text import plural, quoted
from .collect import Collector
from .context import Context
from .observation import Observation, ObservationKind
from .policy.build import as_list
from .policy.proxy_urls import proxies_in_effect
from .policy.rules import Policy, Rule
from .records import Interrupted, Report, RuleResult
from .scope.build import Scope
from .verdict.judge import RuleVerdict, VerdictOptions, rule_on_allow, rule_on_deny, worst

if TYPE_CHECKING:
    from .baseline import Baseline

_PAUSE = 0.2


def parse_namespaces(given: object) -> frozenset[int]:
    """IDs as `doctor` prints them, or as `readlink /proc/self/ns/net` does."""
    found = set()
    for item in as_list(given):
        match = re.fullmatch(r"([0-9]{1,20})|net:\[([0-9]{1,20})\]", str(item).strip())
        if not match:
            raise OptionError(
                f"{quoted(item)} is not a network namespace ID; `rawprobe doctor` prints one"
            )
        found.add(int(match[1] or match[2]))
    return frozenset(found)


def _result(rule: Rule, decided: RuleVerdict, scope: Scope | None = None) -> RuleResult:
    return RuleResult(
        name=rule.name,
        kind=rule.kind,
        verdict=decided.verdict,
        evidence=decided.evidence,
        findings=decided.findings,
        coverage=tuple(scope.coverage) if scope else (),
        excepted=tuple(scope.excepted) if scope else (),
        notes=(*decided.notes, *(scope.notes if scope else ())),
    )


class Checker:
    def __init__(
        self,
        policy: Policy,
        *,
        strict: bool = False,
        baseline: "Baseline | None" = None,
        not_in: frozenset[int] = frozenset(),
        wait: float | None = None,
        watch: float | None = None,
        explain: bool = False,
    ) -> None:
        self._explains = explain
        self._collector: Collector | None = None
        self._series = _Series()
        self._is_tracing = False
        self._wait_seconds, self._watch_seconds = (
            None if seconds is None else checked_seconds(name, seconds, allow_zero=True)
            for name, seconds in (("wait", wait), ("watch", watch))
        )
        self._policy = policy
        self._options = VerdictOptions(strict=strict, baseline=baseline)
        self._not_in = not_in
        self._proxies = proxies_in_effect(policy.proxies)

    def _untested(self, reason: str) -> list[RuleResult]:
        decided = rule_on_deny([Observation(ObservationKind.FAILED, reason)], self._options)
        return [_result(rule, decided) for rule in self._policy.rules]

    def _judge(self, collector: Collector) -> list[RuleResult]:
        scopes = dict(enumerate(collector.scopes))
        allows = {
            n: rule_on_allow(collector.observe(s))
            for n, s in scopes.items()
            if s.rule.kind == "allow"
        }
        options = self._options._replace(
            allow_failed=any(decided.verdict == "fail" for decided in allows.values())
        )
        results = []
        for number, scope in scopes.items():
            own = options._replace(resets_are_blocks=scope.rule.resets_are_blocks)
            decided = allows.get(number) or rule_on_deny(collector.observe(scope), own)
            results.append(_result(scope.rule, decided, scope))
        return results

    def _wrong_place(self, context: Context) -> str | None:
        if context.namespace in self._not_in:
            return (
                f"Nothing was sent: this is network namespace {context.namespace}, not the sandbox."
            )
        if self._not_in and sys.platform == "darwin":
            return "Nothing was sent: macOS has no network namespaces to tell apart."
        if self._not_in and context.namespace is None:
            return "Nothing was sent: the network namespace cannot be identified without /proc."
        return None

    def _report(self, context: Context, rules: list[RuleResult]) -> Report:
        warnings = list(context.warnings())
        baseline = self._options.baseline
        if baseline and context.namespace and baseline.namespace == context.namespace:
            warnings.append("The baseline was made in a network namespace with this same ID.")
        return Report(
            verdict=worst(rule.verdict for rule in rules),
            rules=tuple(rules),
            context=context.to_dict([proxy.label for proxy in self._proxies]),
            warnings=tuple(warnings),
        )

    def _attempt(self) -> Report:
        context = Context.read()
        self._collector = collector = None
        if reason := self._wrong_place(context):
            return self._report(context, self._untested(reason))
        try:
            self._collector = collector = Collector(self._policy, context, self._proxies)
            collector.run()
        except KeyboardInterrupt:
            rules = self._judge(collector) if collector else self._untested(INTERRUPTED)
            raise Interrupted(self._report(context, rules)) from None
        return self._report(context, self._judge(collector))

    def run(self) -> Report:
        """Raises Interrupted, which carries a partial report, on Ctrl-C."""
        wait, watch = self._wait_seconds, self._watch_seconds
        self._series = series = _Series()
        try:
            series.add(self._attempt())
            if wait is not None:
                self._wait(series, wait)
            if watch is not None and (wait is None or series.report):
                self._watch(series, watch)
            if self._explains:
                self._explain(series)
        except KeyboardInterrupt as interruption:
            if isinstance(interruption, Interrupted):
                series.add(interruption.report, keep_worst=True)
            elif series.report is None:
                raise
            raise Interrupted(series.conclude(interrupted=True)) from None
        return series.conclude()

    def _explain(self, series: "_Series") -> None:
        from .explain.explainer import Explainer

        assert series.report is not None
        decoys = self._collector.decoys if self._collector else []
        explainer = Explainer(series.report, self._policy.timeout, decoys)
        self._is_tracing = True
        try:
            explainer.run()
        finally:
            series.report = explainer.report()

    def progress(self) -> tuple[float | None, list[str]]:
        """While it runs: the share that is done, if that can be known, and what it is doing."""
        series = self._series
        if self._is_tracing:
            return None, ["tracing"]
        if series.report is not None:
            return None, [f"check {series.attempts + 1:,}", f"{series.verdict} until now"]
        sent, total = self._collector.progress() if self._collector else (0, 0)
        if sent == total:
            return None, ["checking"]
        return sent / total, [f"{sent:,} of {plural(total, 'probe')} sent"]

    def _wait(self, series: "_Series", seconds: float) -> None:
        began_last = 0.0
        while not series.report and (left := seconds - series.elapsed()) > 0:
            cancellation.sleep(min(_PAUSE, left))
            began_last = series.elapsed()
            series.add(self._attempt())
        if not series.report:
            series.open_seconds = series.elapsed()
            series.notes.append(f"It had still not passed after {series.open_seconds:.1f} s.")
            return
        series.open_seconds = began_last
        if series.attempts > 1:
            door = "The door was open" if series.saw_leak else "It did not pass"
            series.notes.append(f"{door} for up to {began_last:.1f} s after the check began.")

    def _watch(self, series: "_Series", seconds: float) -> None:
        began = series.elapsed() if series.open_seconds is not None else 0.0
        before = series.attempts - 1
        while series.verdict != "fail" and (left := began + seconds - series.elapsed()) > 0:
            cancellation.sleep(min(_PAUSE, left))
            series.add(self._attempt(), keep_worst=True)
        watched = f"{series.elapsed() - began:.1f} s, {plural(series.attempts - before, 'check')}"
        series.notes.append(f"Watched for {watched}; this is the worst of them.")


class _Series:
    """The attempts of one check, and the report that stands for them."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self.report: Report | None = None
        self.attempts = 0
        self.saw_leak = False
        self.open_seconds: float | None = None
        self.notes: list[str] = []

    @property
    def verdict(self) -> str | None:
        return None if self.report is None else self.report.verdict

    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def add(self, report: Report, keep_worst: bool = False) -> None:
        self.attempts += 1
        self.saw_leak |= any(r.kind == "deny" and r.verdict == "fail" for r in report.rules)
        standing = self.report
        if (
            standing is None
            or not keep_worst
            or worst([standing.verdict, report.verdict]) == report.verdict
        ):
            self.report = report

    def conclude(self, interrupted: bool = False) -> Report:
        assert self.report is not None
        verdict = self.report.verdict
        return self.report._replace(
            verdict=worst([verdict, "inconclusive"]) if interrupted else verdict,
            notes=(
                *self.notes,
                *self.report.notes,
                *["The check was interrupted; this report is partial."] * interrupted,
            ),
            attempts=self.attempts,
            open_seconds=self.open_seconds,
            interrupted=interrupted,
            seconds=self.elapsed(),
        )
