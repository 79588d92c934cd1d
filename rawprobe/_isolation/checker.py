"""Runs a check: once, until it passes, or for a while."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .. import __version__
from .._net import cancellation
from .._policy.fingerprint import fingerprint
from .._policy.proxy_urls import proxies_in_effect
from .._policy.rules import Policy
from .._report.claim import claim_of
from .._report.model import Interrupted, Report, overall, timestamp, worst
from .._text import plural
from .attempt import Attempt
from .experiments.stages import STAGES
from .judge.rules import VerdictOptions
from .options import checked_check_options, checked_labels, parse_namespaces
from .run import Stage
from .transports.direct.controls import REFILL_PAUSE

if TYPE_CHECKING:
    from .recheck import SeenOpen

_WAIT_PAUSE = 0.2
_WATCH_EVERY, _FEWEST_WATCH_PAUSES = 5.0, 4


class Checker:
    """A check that is ready to run. Making it refuses bad options, and sends nothing."""

    def __init__(
        self,
        policy: Policy,
        given: Mapping[str, Any],
        stages: Sequence[Stage] = STAGES,
    ) -> None:
        self._stages = stages
        self._policy = policy
        self._options = options = checked_check_options(given)
        baseline = None
        if options["baseline"] is not None:
            from .baseline_file import load_baseline

            baseline = load_baseline(options["baseline"], policy)
        self._verdict_options = VerdictOptions(strict=options["strict"], baseline=baseline)
        self._labels = checked_labels(options["labels"])
        self._not_in = parse_namespaces(options["not_in"])
        self._proxies = proxies_in_effect(policy.proxies)
        self._series = _Series()
        self._current: Attempt | None = None
        self._is_tracing = False
        self._began_last = 0.0

    def _attempt(self, keep_worst: bool = False, seen_open: "SeenOpen | None" = None) -> None:
        self._began_last = time.monotonic()
        self._current = attempt = Attempt(self._policy, self._proxies, self._verdict_options)
        try:
            attempt.go(self._stages, self._not_in)
            if seen_open and attempt.report():
                attempt.recheck(seen_open)
        except KeyboardInterrupt:
            self._series.add(attempt, keep_worst=True)
            raise
        self._series.add(attempt, keep_worst)

    def run(self) -> Report:
        """Raises Interrupted, which carries a partial report, on Ctrl-C."""
        wait, watch = self._options["wait"], self._options["watch"]
        self._series = series = _Series()
        self._is_tracing = False
        try:
            self._attempt()
            if wait is not None:
                self._wait(series, wait)
            if watch is not None and (wait is None or series.report):
                self._watch(series, watch)
            if self._options["explain"]:
                self._is_tracing = True
                series.explain()
        except KeyboardInterrupt:
            if series.report is None:
                raise
            raise Interrupted(
                series.conclude(self._policy, self._labels, interrupted=True)
            ) from None
        return series.conclude(self._policy, self._labels)

    def progress(self) -> tuple[float | None, list[str]]:
        """While it runs: the share that is done, if that can be known, and what it is doing."""
        series = self._series
        if self._is_tracing:
            return None, ["tracing"]
        if series.report is not None:
            return None, [f"check {series.attempts + 1:,}", f"{series.verdict} until now"]
        run = self._current and self._current.run
        sent, total = run.progress() if run else (0, 0)
        if sent == total:
            return None, ["checking"]
        return sent / total, [f"{sent:,} of {plural(total, 'probe')} sent"]

    def _pause(self, usual: float, at_most: float) -> None:
        """`every` counts from the last check's start."""
        every = self._options["every"]
        pause = usual if every is None else self._began_last + every - time.monotonic()
        cancellation.sleep(min(pause, at_most))

    def _wait(self, series: "_Series", seconds: float) -> None:
        from .recheck import SeenOpen

        began_last, seen_open = 0.0, SeenOpen()
        while not series.report and (left := seconds - series.elapsed()) > 0:
            assert self._current is not None
            self._current.note_open(seen_open)
            self._pause(_WAIT_PAUSE, left)
            began_last = series.elapsed()
            self._attempt(seen_open=seen_open)
            if series.report and seen_open.has_indirect:
                # A proxy or a resolver has limits too, and only a whole check asks those.
                cancellation.sleep(REFILL_PAUSE)
                self._attempt()
        if not series.report:
            series.open_seconds = series.elapsed()
            series.notes.append(f"It had still not passed after {series.open_seconds:.1f} s.")
            return
        series.open_seconds = began_last
        if series.attempts > 1:
            state = "The sandbox was open" if series.saw_leak else "It did not pass"
            series.notes.append(f"{state} for up to {began_last:.1f} s after the check began.")

    def _watch(self, series: "_Series", seconds: float) -> None:
        began = series.elapsed() if series.open_seconds is not None else 0.0
        before = series.attempts - 1
        while series.verdict != "fail" and (left := began + seconds - series.elapsed()) > 0:
            self._pause(min(_WATCH_EVERY, seconds / _FEWEST_WATCH_PAUSES), left)
            self._attempt(keep_worst=True)
        watched = f"{series.elapsed() - began:.1f} s, {plural(series.attempts - before, 'check')}"
        series.notes.append(f"Watched for {watched}; this is the worst of them.")


class _Series:
    """The attempts of one check, and the report that stands for them."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._started = timestamp()
        self.report: Report | None = None
        self._standing: Attempt | None = None
        self.attempts = 0
        self.saw_leak = False
        self.open_seconds: float | None = None
        self.notes: list[str] = []

    @property
    def verdict(self) -> str | None:
        return None if self.report is None else self.report.verdict

    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def add(self, attempt: Attempt, keep_worst: bool) -> None:
        report = attempt.report()
        self.attempts += 1
        self.saw_leak |= any(r.kind != "allow" and r.verdict == "fail" for r in report.rules)
        standing = self.report
        if (
            standing is None
            or not keep_worst
            or worst([standing.verdict, report.verdict]) == report.verdict
        ):
            self.report, self._standing = report, attempt

    def explain(self) -> None:
        assert self._standing is not None
        try:
            self._standing.explain()
        finally:
            self.report = self._standing.report()

    def conclude(
        self, policy: Policy, labels: Mapping[str, str], interrupted: bool = False
    ) -> Report:
        assert self.report is not None
        return replace(
            self.report,
            verdict=overall([self.report.verdict], interrupted),
            notes=(
                *self.notes,
                *self.report.notes,
                *policy.notes,
                *["The check was interrupted; this report is partial."] * interrupted,
            ),
            attempts=self.attempts,
            open_seconds=self.open_seconds,
            interrupted=interrupted,
            seconds=self.elapsed(),
            started=self._started,
            version=__version__,
            hostname=os.uname().nodename,
            labels=dict(labels),
            policy_digest=fingerprint(policy),
            claim=claim_of(policy, self.report.rules),
        )
