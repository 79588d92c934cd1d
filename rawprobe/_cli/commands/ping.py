"""Send ICMP echo requests, on a ping socket or else a raw socket."""

import argparse

from ..._errors import OptionError
from ..._probing.calls import LONE_TARGET_COUNT
from ..._probing.plan import NO_PORTS
from ..probe_arguments import add_options, given_options
from ..probe_run import run_probes
from ..probe_targets import add_targets, given_exclusions, given_targets


def configure(parser: argparse.ArgumentParser) -> None:
    add_targets(parser, has_ports=False)
    add_options(parser, f"{LONE_TARGET_COUNT} for a lone target, else 1", has_payload=True)
    parser.add_argument("--forever", action="store_true", help="keep going until Ctrl-C")


def run(args: argparse.Namespace) -> int:
    options = given_options(args)
    if args.forever and "count" in options:
        raise OptionError("give --forever or a count, not both")
    if options.get("count") == 0:
        raise OptionError("count must be 1 or more, not 0; to ping until Ctrl-C, use --forever")
    targets = given_targets(args, "icmp", NO_PORTS)
    if args.forever and not args.dry_run:
        from ..ping_forever import ping_forever

        return ping_forever(targets, {**options, "exclude": given_exclusions(args)}, args)
    if not args.forever and len(targets) == 1 and targets[0].size == 1:
        options.setdefault("count", LONE_TARGET_COUNT)
    return run_probes("icmp", targets, NO_PORTS, options, args)
