"""Send ICMP echo requests, on a ping socket or else a raw socket."""

import argparse

from .._probing.calls import LONE_TARGET_COUNT
from .._probing.plan import NO_PORTS
from .probe_arguments import add_options, add_targets, given_options, given_targets
from .probe_run import run_probes


def configure(parser: argparse.ArgumentParser) -> None:
    add_targets(parser)
    add_options(parser, f"{LONE_TARGET_COUNT} for a lone target, else 1", has_payload=True)


def run(args: argparse.Namespace) -> int:
    targets, options = given_targets(args), given_options(args)
    if len(targets) == 1 and targets[0].size == 1:
        options.setdefault("count", LONE_TARGET_COUNT)
    return run_probes("icmp", targets, NO_PORTS, options, args.format)
