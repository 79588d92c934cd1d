"""Connect to each port of each target, and hang up."""

import argparse

from ..probe_arguments import add_options, given_options
from ..probe_run import run_probes
from ..probe_targets import add_targets, given_ports, given_targets


def configure(parser: argparse.ArgumentParser) -> None:
    add_targets(parser, has_ports=True)
    parser.add_argument(
        "--syn", action="store_true", help="send only the SYN, on a raw socket (CAP_NET_RAW)"
    )
    add_options(parser, "1", has_payload=False)


def run(args: argparse.Namespace) -> int:
    ports = given_ports(args)
    targets = given_targets(args, "tcp", ports)
    protocol = "syn" if args.syn else "tcp"
    return run_probes(protocol, targets, ports, given_options(args), args)
