"""Connect to each port of each target, and hang up."""

import argparse

from .._probing.ports import parse_ports
from .probe_arguments import add_options, add_ports, add_targets, given_options, given_targets
from .probe_run import run_probes


def configure(parser: argparse.ArgumentParser) -> None:
    add_targets(parser)
    add_ports(parser)
    add_options(parser, "1", has_payload=False)


def run(args: argparse.Namespace) -> int:
    ports = parse_ports(args.ports)
    targets = given_targets(args, len(ports))
    return run_probes("tcp", targets, ports, given_options(args), args.format)
