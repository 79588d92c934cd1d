"""Send a datagram to each port of each target.

Without a payload or a size, port 53 gets a DNS query and port 123 an NTP request.
"""

import argparse
import os

from ..._targets.ports import parse_ports
from ..._text import quoted
from ..probe_arguments import add_options, add_ports, add_targets, given_options, given_targets
from ..probe_run import run_probes


def _hex_bytes(text: str) -> bytes:
    try:
        return bytes.fromhex(text.lower().removeprefix("0x").replace(":", " "))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not pairs of hex digits") from None


def configure(parser: argparse.ArgumentParser) -> None:
    add_targets(parser)
    add_ports(parser)
    payloads = parser.add_mutually_exclusive_group()
    payloads.add_argument("--payload", type=os.fsencode, metavar="TEXT", help="send this text")
    payloads.add_argument(
        "--payload-hex", dest="payload", type=_hex_bytes, metavar="HEX", help="send these bytes"
    )
    add_options(parser, "1", has_payload=True)


def run(args: argparse.Namespace) -> int:
    ports, options = parse_ports(args.ports), given_options(args)
    targets = given_targets(args, len(ports))
    return run_probes("udp", targets, ports, options, args, args.payload)
