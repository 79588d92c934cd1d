"""Show each hop on the way to one target, by ICMP, UDP or TCP. On Linux it needs no privilege."""

import argparse
import contextlib
import sys
from typing import Any

from ..._errors import OptionError
from ..._net.steps import complete
from ..._report import trace_table
from ..._results.outcome import Outcome
from ..._results.path import Trace
from ..._text import plural
from ..._trace.tracer import DEFAULT_PORTS, DEFAULTS, TraceOptions, Tracer
from .. import exits
from ..limits import more_descriptors
from ..probe_arguments import add_packet_options, add_timing_options
from ..progress import Progress, add_progress_flag

_LIVE_INTERVAL = 1.0  # about as often as a router will answer for long
_EXIT_CODES = """\
exit status:
  0    the target was reached
  1    it was not
  2    bad usage or input; nothing was sent
  3    a local failure, a name that did not resolve, or missing privilege
  130  interrupted, after a partial report"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXIT_CODES
    add = parser.add_argument
    add("target", metavar="TARGET", help="an address or a name")
    protocols = parser.add_mutually_exclusive_group()
    for name in ("icmp", "udp", "tcp"):
        port = DEFAULT_PORTS[name]
        hint = f"trace by {name.upper()} ({f'port {port}' if port else 'the default'})"
        protocols.add_argument(
            f"--{name}", dest="protocol", action="store_const", const=name, help=hint
        )
    add("-p", "--port", type=int, metavar="N", help="with --udp or --tcp")
    add("--format", choices=("text", "json"), default="text", help="how to print the path (text)")
    add("--live", action="store_true", help="keep measuring, until q, Ctrl-C, or for -c rounds")
    add_progress_flag(parser)

    path = parser.add_argument_group("path", argument_default=argparse.SUPPRESS).add_argument
    path("--flows", type=int, metavar="N", help="flows to follow, to find branches (1)")
    path("--mtu", action="store_true", help="also find the path MTU")
    path("--reverse-dns", action="store_true", help="look up the names of the hops")
    add_timing_options(
        parser,
        default_count=f"{DEFAULTS['count']}; no end with --live",
        default_interval=f"{DEFAULTS['interval']:g}; {_LIVE_INTERVAL:g} with --live",
    )
    add_packet_options(parser, f"the highest TTL, and so the most hops ({DEFAULTS['ttl']})", True)


def _trace_once(tracer: Tracer, shows_progress: bool) -> tuple[Trace, bool]:
    """With whether it was interrupted."""
    progress = Progress(
        lambda: (None, ["tracing", f"{plural(len(tracer.result().hops), 'hop')} found"]),
        is_wanted=shows_progress,
    )
    with contextlib.suppress(KeyboardInterrupt), progress:
        return complete(tracer.steps()), False
    return tracer.result(), True


def run(args: argparse.Namespace) -> int:
    if args.port is not None and args.protocol in (None, "icmp"):
        raise OptionError("ICMP has no ports; add --tcp or --udp, or leave out -p")
    options: dict[str, Any] = {
        name: getattr(args, name) for name in TraceOptions.__annotations__ if name in args
    }
    rounds = None
    if args.live:
        options.setdefault("interval", _LIVE_INTERVAL)
        if (rounds := options.pop("count", None)) is not None and rounds < 1:
            raise OptionError(f"count must be 1 or more, not {rounds}; leave it out for no end")
    tracer = Tracer(args.target, args.protocol or "icmp", args.port, options)
    with more_descriptors():
        if args.live:
            from ..trace_live import trace_live

            trace, was_interrupted = trace_live(tracer, rounds, not args.no_progress)
        else:
            trace, was_interrupted = _trace_once(tracer, not args.no_progress)
    if args.format == "json":
        sys.stdout.write(trace_table.as_json(trace, was_interrupted))
    else:
        sys.stdout.write(trace_table.as_table(trace))
    if was_interrupted:
        return exits.INTERRUPTED
    if trace.reached:
        return exits.PASS
    return exits.INCONCLUSIVE if trace.outcome in (Outcome.ERROR, Outcome.UNSENT) else exits.FAIL
