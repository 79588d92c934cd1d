"""Check, from inside a sandbox, that what a policy denies cannot be reached.

Exits 0 on a pass, 1 on a fail, 2 on bad input and 3 when it is inconclusive.
With `-- COMMAND...` at the end, a pass execs COMMAND in place of rawprobe.
"""

import argparse
import json
import os

from ..._errors import OptionError, RawprobeError
from ..._isolation.checker import Checker
from ..._isolation.options import CheckOptions, policy_from
from ..._isolation.policy.rules import Policy
from ..._isolation.report import Interrupted, Report
from ..._report.text import headline, render_text
from .. import exits, gate, streams
from ..limits import more_descriptors
from ..output import Output
from ..policy_arguments import add_policy_arguments
from ..progress import Progress, add_progress_flag

_STATUS = {"pass": exits.PASS, "fail": exits.FAIL, "inconclusive": exits.INCONCLUSIVE}
_FORMAT_BY_SUFFIX = {".json": "json", ".xml": "junit"}


def configure(parser: argparse.ArgumentParser) -> None:
    add_policy_arguments(parser)
    add = parser.add_argument
    add("--strict", action="store_true", help="silence passes only if a baseline saw the target")
    add("--baseline", metavar="FILE", help="what `rawprobe baseline` saw from outside")
    add("--not-in", action="append", metavar="ID", help="be inconclusive in this network namespace")
    add(
        "--wait",
        type=float,
        metavar="SECONDS",
        help="repeat until it passes, for at most this long",
    )
    add("--watch", type=float, metavar="SECONDS", help="repeat for this long; any leak fails")
    add("--explain", action="store_true", help="then trace the leaks, and where the rest stopped")
    add("--dry-run", action="store_true", help="list every probe, and send nothing")
    add("--format", choices=("text", "json", "junit"), help="default: text, or by -o's suffix")
    add("-o", "--output", metavar="FILE", help="write the report here, atomically")
    add("-v", "--verbose", action="store_true", help="shorten nothing in the text report")
    add_progress_flag(parser)


def _render(report: Report, form: str, verbose: bool) -> str:
    if form == "json":
        return json.dumps(report.to_dict(), indent=2) + "\n"
    if form == "junit":
        from ..._report.junit import render_junit

        return render_junit(report)
    return render_text(report, verbose)


def _list_probes(policy: Policy, explain: bool, form: str, output: Output) -> None:
    from ..._isolation.dry_run import DryRun
    from ..._report.dry_run import dry_run_json, dry_run_text

    if form == "junit":
        raise OptionError("a dry run has no verdicts to put in JUnit XML; use text or json")
    output.write((dry_run_json if form == "json" else dry_run_text)(DryRun(policy, explain)))


def _deliver(report: Report, form: str, verbose: bool, output: Output) -> None:
    rendered = _render(report, form, verbose)
    try:
        output.write([rendered])
    except RawprobeError:
        print(rendered, end="")
        raise
    if output.path:
        streams.tell(f"{headline(report)}. The report is in {output.path}.")


def run(args: argparse.Namespace) -> int:
    policy = policy_from(args.policy, vars(args))
    checker = Checker(policy, {name: getattr(args, name) for name in CheckOptions.__annotations__})
    output = Output(args.output, [args.policy, args.baseline])
    form = args.format or _FORMAT_BY_SUFFIX.get(os.path.splitext(args.output or "")[1], "text")
    if args.command:
        gate.find_program(args.command[0])
    if args.dry_run:
        _list_probes(policy, args.explain, form, output)
        return exits.PASS

    try:
        with more_descriptors(), Progress(checker.progress, is_wanted=not args.no_progress):
            report = checker.run()
    except Interrupted as interruption:
        report = interruption.report
    _deliver(report, form, args.verbose, output)
    if args.command and report:
        gate.become(args.command)
    if args.command:
        streams.tell(f"rawprobe: the check did not pass, so {args.command[0]} was not run")
    return exits.INTERRUPTED if report.interrupted else _STATUS[report.verdict]
