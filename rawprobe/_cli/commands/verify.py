"""Check a sandbox by what arrives at a witness outside it, on any port.

End with `-- LAUNCHER...`: a command that runs its further arguments inside the
sandbox, such as `srt --settings FILE --`. By default it is started in a private
internet, which needs no privilege and no network. With no list, nothing may get
out. The exit codes are those of `check`.
"""

import argparse

from ..._errors import OptionError
from ..._isolation.options import policy_from
from ..._report.model import Interrupted
from ..._verify import agents
from ..._verify.messages import AS_SANDBOX, AS_WITNESS
from ..._verify.options import checked_setup
from ..._verify.outside.verifier import Verifier
from .. import exits, gate
from ..interrupts import terminating_as_interrupt
from ..launcher_arguments import add_launcher_arguments, invocation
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
        metavar="PLACE",
        help="private, uplink (what leaves this machine; needs root), or the addresses of a host"
        " that you run (default: private, or uplink for a sandbox outside it)",
    )
    add("--witness-via", metavar="COMMAND", help="runs its arguments on that host: 'ssh HOST'")
    add("--witness-copy", action="store_true", help="send rawprobe to that host")
    add("--zone", metavar="NAME", help="a DNS zone that is delegated to that host")
    add_launcher_arguments(parser)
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
    if not args.command:
        raise OptionError(
            "verify needs a launcher, as in `rawprobe verify -- srt --settings settings.json --`"
        )
    setup = checked_setup(
        args.command,
        args.witness,
        args.witness_via,
        args.zone,
        args.copy,
        args.witness_copy,
        args.launch_timeout,
        args.tried,
    )
    options = check_options(args)
    policy = policy_from(args.policy, options, has_witness=True)
    verifier = Verifier(policy, options, setup, invocation("verify", args))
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
