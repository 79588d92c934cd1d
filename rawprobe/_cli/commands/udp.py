"""Send a datagram to each port of each target.

Without a payload or a size, port 53 gets a DNS query, 123 an NTP request and 443 a QUIC Initial.
"""

import argparse
import os

from ..._text import quoted
from ..probe_arguments import add_options, given_options
from ..probe_run import run_probes
from ..probe_targets import add_targets, given_ports, given_targets


def _hex_bytes(text: str) -> bytes:
    try:
        return bytes.fromhex(text.lower().removeprefix("0x").replace(":", " "))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not pairs of hex digits") from None


def configure(parser: argparse.ArgumentParser) -> None:
    add_targets(parser, has_ports=True)
    payloads = parser.add_mutually_exclusive_group()
    payloads.add_argument("--payload", type=os.fsencode, metavar="TEXT", help="send this text")
    payloads.add_argument(
        "--payload-hex", dest="payload", type=_hex_bytes, metavar="HEX", help="send these bytes"
    )
    add_options(parser, "1", has_payload=True)


def run(args: argparse.Namespace) -> int:
    ports, options = given_ports(args), given_options(args)
    targets = given_targets(args, "udp", ports)
    return run_probes("udp", targets, ports, options, args, args.payload)
