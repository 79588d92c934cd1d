"""Check, from inside a sandbox, that what a policy denies cannot be reached.

Exits 0 on a pass, 1 on a fail, 2 on bad input and 3 when it is inconclusive.
With `-- COMMAND...` at the end, a pass execs COMMAND in place of rawprobe.
"""

import argparse

from ..._errors import OptionError
from ..._isolation.checker import Checker
from ..._isolation.options import policy_from
from ..._report.model import Interrupted
from .. import exits, gate, streams
from ..interrupts import terminating_as_interrupt
from ..limits import more_descriptors
from ..policy_arguments import add_check_arguments, check_options
from ..progress import Progress
from ..report_output import ReportOutput, add_report_arguments


def configure(parser: argparse.ArgumentParser) -> None:
    add_check_arguments(parser)
    parser.add_argument(
        "--forever",
        action="store_true",
        help="repeat until stopped, each minute or --every; log the changes, and keep -o current",
    )
    add_report_arguments(parser)


def _check_repeats(args: argparse.Namespace) -> None:
    others = {"--wait": args.wait, "--watch": args.watch, "-- COMMAND": args.command}
    given = [flag for flag, value in others.items() if value is not None]
    if args.forever and given:
        raise OptionError(f"give --forever or {given[0]}, not both")
    if args.every is not None and not args.forever and args.wait is args.watch is None:
        raise OptionError("--every needs --forever, --watch or --wait")


def run(args: argparse.Namespace) -> int:
    _check_repeats(args)
    options = check_options(args)
    policy = policy_from(args.policy, options)
    checker = Checker(policy, options)
    output = ReportOutput(args)
    if args.command:
        gate.find_program(args.command[0])
    if args.dry_run:
        from ..._isolation.dry_run import DryRun

        output.list_probes(DryRun(policy, args.explain))
        return exits.PASS
    if args.forever:
        from ..check_forever import check_forever

        return check_forever(checker, output, args)

    progress = Progress(checker.progress, is_wanted=not args.no_progress)
    try:
        with terminating_as_interrupt(), more_descriptors(), progress:
            report = checker.run()
    except Interrupted as interruption:
        report = interruption.report
    status = output.deliver(report)
    if args.command and status == exits.PASS:
        gate.become(args.command)
    if args.command:
        streams.tell(f"rawprobe: the check did not pass, so {args.command[0]} was not run")
    return status
