"""`check --forever`: goes on whatever a round finds, and logs only what has changed."""

import argparse
import gc
import json
import os
import time
from collections.abc import Iterator
from dataclasses import replace

from .._errors import OptionError, RawprobeError
from .._isolation.checker import Checker
from .._net import cancellation
from .._report.headlines import headline, rule_title
from .._report.merged.merge import MergedReport
from .._report.merged.outline import change_line
from .._report.merged.reader import sandbox_of
from .._report.merged.sandboxes import Sandbox
from .._report.model import Interrupted, Report, timestamp
from .._report.outline import Line, text_of
from .._report.placeholder import placeholder
from .._report.rules import finding_lines, rule_lines
from .._report.text import render_text
from . import exits, streams
from .interrupts import terminating_as_interrupt
from .limits import more_descriptors
from .report_output import ReportOutput

_EVERY = 60.0
_MOST = 4


def _changes(now: Sandbox, before: Sandbox) -> Iterator[Line]:
    """A rule whose verdict changed, and any probe that did under the same verdict."""
    now.earlier = before
    groups = MergedReport([now], is_compared=True).changes
    now.earlier = None
    yield from (change_line(group, _MOST) for group in groups)
    if now.problem and now.problem != before.problem:
        yield Line(now.problem, depth=1)
    verdicts = {(rule.kind, rule.name, rule.verdict) for rule in before.rules}
    for rule in now.rules:
        if (rule.kind, rule.name, rule.verdict) not in verdicts:
            yield from [rule_title(rule)] if rule else rule_lines(rule)
            continue
        for group in groups:
            is_its = (group.rule.kind, group.rule.name) == (rule.kind, rule.name)
            if is_its and group.what in ("opened", "broke"):
                yield from (rule_title(rule), *finding_lines(group.rule, _MOST))


class Watcher:
    """Keeps nothing but the last round."""

    def __init__(self, checker: Checker, output: ReportOutput, args: argparse.Namespace) -> None:
        if output.file.path is None and output.format not in ("text", "json"):
            raise OptionError(f"--forever logs text or json; give -o FILE for {output.format}")
        self._checker, self._output = checker, output
        self._logs_json = output.file.path is None and output.format == "json"
        self._labels, self._is_verbose = dict(args.labels or ()), args.verbose
        self._last: Sandbox | None = None
        self._write_problem: str | None = None

    def _check(self) -> Report:
        try:
            return self._checker.run()
        except Interrupted as interruption:
            # Only a failure is worth more than the last whole round.
            if interruption.report.verdict != "fail":
                raise
            return interruption.report
        except (RawprobeError, OSError) as error:
            failed = placeholder(f"It failed locally: {error}")
            return replace(failed, hostname=os.uname().nodename, labels=self._labels)

    def _save(self, report: Report) -> None:
        problem = None
        try:
            self._output.file.write([self._output.render(report)])
        except RawprobeError as error:
            self._output.file.discard()
            problem = str(error)
        if problem != self._write_problem:
            streams.tell(f"rawprobe: {problem or f'{self._output.file.path} is written again'}")
        self._write_problem = problem

    def _log(self, report: Report) -> None:
        before, self._last = self._last, sandbox_of(report)
        if before is None:
            text = render_text(report, self._is_verbose)
        elif (lines := list(_changes(self._last, before))) or before.verdict != report.verdict:
            text = text_of([Line(headline(report)), *lines]) + "\n"
        else:
            return
        entry = f"{json.dumps(report.to_dict())}\n" if self._logs_json else f"{timestamp()} {text}"
        print(entry, end="", flush=True)

    def run_round(self) -> None:
        report = self._check()
        if self._output.file.path:
            self._save(report)
        self._log(report)
        if report.interrupted:
            raise KeyboardInterrupt


def check_forever(checker: Checker, output: ReportOutput, args: argparse.Namespace) -> int:
    watcher = Watcher(checker, output, args)
    try:
        with terminating_as_interrupt(), more_descriptors():
            while True:
                due = time.monotonic() + (_EVERY if args.every is None else args.every)
                watcher.run_round()
                # The command collects garbage rarely, which suits only a short run.
                gc.collect()
                cancellation.sleep(due - time.monotonic())
    except KeyboardInterrupt:
        return exits.INTERRUPTED
