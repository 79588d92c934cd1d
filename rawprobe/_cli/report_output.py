"""Writing a check's report or dry run in the format asked for, and the exit code that follows."""

import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .._errors import OptionError, RawprobeError
from .._report.headlines import headline
from .._report.model import Report
from . import exits, streams
from .formats import add_format_arguments, format_for, render_report
from .output import Output
from .progress import add_progress_flag

if TYPE_CHECKING:
    from .._isolation.dry_run import DryRun

EXIT_CODES = {"pass": exits.PASS, "fail": exits.FAIL, "inconclusive": exits.INCONCLUSIVE}


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--dry-run", action="store_true", help="list every probe, and send nothing")
    add("-o", "--output", metavar="FILE", help="write the report here, atomically")
    add_format_arguments(parser)
    add_progress_flag(parser)


def _inputs(args: argparse.Namespace) -> Iterator[str | None]:
    yield from (args.policy, args.baseline)
    if args.allow_lists:
        from .._policy.dialects import file_of

        yield from map(file_of, args.allow_lists)


class ReportOutput:
    """Made before any probe is sent, so that a bad path is found first."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.file = Output(args.output, _inputs(args))
        self.format = format_for(args.format, args.output)
        self._is_verbose = args.verbose

    def list_probes(self, dry_run: "DryRun") -> None:
        from .check_dry_run import dry_run_json, dry_run_text

        if self.format == "json":
            self.file.write(dry_run_json(dry_run))
        elif self.format == "text":
            self.file.write(dry_run_text(dry_run))
        else:
            raise OptionError(
                f"a dry run has no verdicts to put in {self.format}; use text or json"
            )

    def render(self, report: Report) -> str:
        return "".join(render_report(report, self.format, self._is_verbose))

    def deliver(self, report: Report) -> int:
        """Returns the exit code. A leak is a leak even if its report cannot be saved."""
        status = exits.INTERRUPTED if report.interrupted else EXIT_CODES[report.verdict]
        rendered = self.render(report)
        try:
            self.file.write([rendered])
        except RawprobeError as error:
            print(rendered, end="")
            streams.tell(f"rawprobe: {error}")
            self.file.discard()
            return status or exits.INCONCLUSIVE
        if self.file.path:
            streams.tell(f"{headline(report)}. The report is in {self.file.path}.")
        return status
