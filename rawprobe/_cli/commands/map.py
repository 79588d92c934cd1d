"""Print what gets out of a sandbox, as a policy that `verify` then passes.

End with `-- LAUNCHER...`: a command that runs its further arguments inside the
sandbox. It is started in a private internet, and nothing leaves this machine.
The exit status is 0 unless the map could not be made.
"""

import argparse

from ..._errors import OptionError
from ..._isolation.options import checked_check_options, policy_from
from ..._report.model import Interrupted
from ..._verify.options import checked_setup
from ..._verify.outside.found import outline_of, policy_lines, summary
from ..._verify.outside.verifier import Verifier
from ..._verify.places import PRIVATE
from .. import exits, gate, streams
from ..formats import format_for, render_outline
from ..interrupts import terminating_as_interrupt
from ..launcher_arguments import add_launcher_arguments, invocation
from ..output import Output
from ..progress import Progress, add_progress_flag


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="FILE", help="write it here, atomically")
    add("--format", choices=("toml", "markdown"), help="default: by -o's ending, or else toml")
    add_launcher_arguments(parser)
    add("--strict", action="store_true", help="ask proxies for every port, not the likeliest 1,000")
    add("--timeout", type=float, metavar="SECONDS", help="how long each probe waits (default: 1)")
    add("--rate", type=float, metavar="N", help="the most probes a second")
    add_progress_flag(parser)


def run(args: argparse.Namespace) -> int:
    if not args.command:
        raise OptionError("map needs a launcher, as in `rawprobe map -- ./start-sandbox`")
    setup = checked_setup(
        args.command,
        PRIVATE,
        copy=args.copy,
        launch_timeout=args.launch_timeout,
        try_names=args.tried,
    )
    options = checked_check_options({n: getattr(args, n) for n in ("strict", "timeout", "rate")})
    policy = policy_from(None, options, has_witness=True)
    verifier = Verifier(policy, options, setup, invocation("map", args))
    output = Output(args.output)
    gate.find_program(setup.launcher[0])
    progress = Progress(verifier.progress, is_wanted=not args.no_progress)
    try:
        with terminating_as_interrupt(), progress:
            found = verifier.map()
    except Interrupted:
        return exits.INTERRUPTED
    if format_for(args.format, args.output) == "markdown":
        output.write(render_outline(outline_of(found), "markdown"))
    else:
        output.write(f"{line}\n" for line in policy_lines(found))
    if output.path:
        for remark in found.remarks:
            streams.tell(f"Note: {remark}")
        streams.tell(f"{summary(found)}. See {output.path}.")
    return exits.PASS
