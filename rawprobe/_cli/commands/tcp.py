"""Connect to each port of each target, and hang up."""

import argparse

from ..._targets.ports import parse_ports
from ..probe_arguments import add_options, add_ports, add_targets, given_options, given_targets
from ..probe_run import run_probes


def configure(parser: argparse.ArgumentParser) -> None:
    add_targets(parser)
    add_ports(parser)
    parser.add_argument(
        "--syn", action="store_true", help="send only the SYN, on a raw socket (CAP_NET_RAW)"
    )
    add_options(parser, "1", has_payload=False)


def run(args: argparse.Namespace) -> int:
    ports = parse_ports(args.ports)
    targets = given_targets(args, len(ports))
    protocol = "syn" if args.syn else "tcp"
    return run_probes(protocol, targets, ports, given_options(args), args)
