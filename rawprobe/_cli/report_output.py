"""Writing a check's report or dry run in the format asked for, and the exit code that follows."""

import argparse
import json
import os
from collections.abc import Iterable

from .._errors import OptionError, RawprobeError
from .._isolation.dry_run import DryRun
from .._policy.dialects import file_of
from .._report.model import Report
from .._report.text import headline, render_text
from . import exits, streams
from .check_dry_run import dry_run_json, dry_run_text
from .output import Output
from .progress import add_progress_flag

EXIT_CODES = {"pass": exits.PASS, "fail": exits.FAIL, "inconclusive": exits.INCONCLUSIVE}
_FORMAT_BY_SUFFIX = {".json": "json", ".xml": "junit"}


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--dry-run", action="store_true", help="list every probe, and send nothing")
    add("--format", choices=("text", "json", "junit"), help="default: text, or by -o's suffix")
    add("-o", "--output", metavar="FILE", help="write the report here, atomically")
    add("-v", "--verbose", action="store_true", help="shorten nothing in the text report")
    add_progress_flag(parser)


def _inputs(args: argparse.Namespace) -> Iterable[str | None]:
    allow_lists = map(file_of, args.allow_lists or ())
    return [args.policy, args.baseline, *allow_lists]


class ReportOutput:
    """Made before any probe is sent, so that a bad path is found first."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._output = Output(args.output, _inputs(args))
        suffix = os.path.splitext(args.output or "")[1]
        self._format = args.format or _FORMAT_BY_SUFFIX.get(suffix, "text")
        self._is_verbose = args.verbose

    def list_probes(self, dry_run: DryRun) -> None:
        if self._format == "junit":
            raise OptionError("a dry run has no verdicts to put in JUnit XML; use text or json")
        self._output.write((dry_run_json if self._format == "json" else dry_run_text)(dry_run))

    def _render(self, report: Report) -> str:
        if self._format == "json":
            return json.dumps(report.to_dict(), indent=2) + "\n"
        if self._format == "junit":
            from .._report.junit import render_junit

            return render_junit(report)
        return render_text(report, self._is_verbose)

    def deliver(self, report: Report) -> int:
        """Returns the exit code. A leak is a leak even if its report cannot be saved."""
        status = exits.INTERRUPTED if report.interrupted else EXIT_CODES[report.verdict]
        rendered = self._render(report)
        try:
            self._output.write([rendered])
        except RawprobeError as error:
            print(rendered, end="")
            streams.tell(f"rawprobe: {error}")
            self._output.discard()
            return status or exits.INCONCLUSIVE
        if self._output.path:
            streams.tell(f"{headline(report)}. The report is in {self._output.path}.")
        return status
