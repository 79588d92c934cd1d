"""Check a sandbox from outside, by what arrives at a witness on any port.

Give it the addresses of a host that you run, and end with `-- LAUNCHER...`: a
command that runs its further arguments inside the sandbox, such as
`docker exec -i NAME`. The exit codes are those of `check`.
"""

import argparse

from ..._errors import OptionError
from ..._isolation.options import policy_from
from ..._report.model import Interrupted
from ..._verify import agents
from ..._verify.messages import AS_SANDBOX, AS_WITNESS
from ..._verify.options import LAUNCH_TIMEOUT, checked_setup
from ..._verify.outside.verifier import Verifier
from .. import exits, gate
from ..interrupts import terminating_as_interrupt
from ..limits import more_descriptors
from ..policy_arguments import add_check_arguments, check_options
from ..progress import Progress
from ..report_output import ReportOutput, add_report_arguments


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--witness",
        nargs="+",
        action="extend",
        metavar="ADDRESS",
        help="of a host that you run; the sandbox must reach it on no port",
    )
    add("--witness-via", metavar="COMMAND", help="runs its arguments on that host: 'ssh HOST'")
    add("--zone", metavar="NAME", help="a DNS zone that is delegated to the witness")
    add("--copy", action="store_true", help="send rawprobe in; the sandbox needs only python3")
    add("--witness-copy", action="store_true", help="the same for the witness's host")
    add(
        "--launch-timeout",
        type=float,
        default=LAUNCH_TIMEOUT,
        metavar="SECONDS",
        help=f"how long either command may be silent (default: {LAUNCH_TIMEOUT:g})",
    )
    for role, serve in (
        (AS_SANDBOX, agents.serve_in_sandbox),
        (AS_WITNESS, agents.serve_as_witness),
    ):
        add(role, dest="serve", action="store_const", const=serve, help=argparse.SUPPRESS)
    add_check_arguments(parser)
    add_report_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if args.serve:
        with more_descriptors():
            args.serve()
        return exits.PASS
    if not (args.witness and args.command):
        raise OptionError(
            "verify needs a witness and a launcher, as in"
            " `rawprobe verify --witness ADDRESS -- docker exec -i NAME`"
        )
    setup = checked_setup(
        args.command,
        args.witness,
        args.witness_via,
        args.zone,
        args.copy,
        args.witness_copy,
        args.launch_timeout,
    )
    options = check_options(args)
    verifier = Verifier(policy_from(args.policy, options, has_witness=True), options, setup)
    output = ReportOutput(args)
    if args.dry_run:
        output.list_probes(verifier.dry_run())
        return exits.PASS
    for command in filter(None, (setup.witness_via, setup.launcher)):
        gate.find_program(command[0])

    progress = Progress(verifier.progress, is_wanted=not args.no_progress)
    try:
        with terminating_as_interrupt(), progress:
            report = verifier.run()
    except Interrupted as interruption:
        report = interruption.report
    return output.deliver(report)
