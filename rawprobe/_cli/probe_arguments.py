"""The arguments that `ping`, `tcp`, `udp` and `trace` share. The library checks their values."""

import argparse
from collections.abc import Callable
from typing import Any

from .. import _native
from .._errors import TargetError
from .._probing.options import DEFAULTS
from .._targets.files import read_target_file
from .._targets.syntax import Target, parse_targets
from .._text import quoted
from .progress import add_progress_flag

_EXIT_CODES = """\
exit status:
  0    every address (and port) answered at least once
  1    some did not
  2    bad usage or input; nothing was sent
  3    a local failure, a name that did not resolve, or missing privilege
  130  interrupted"""


def _rate(text: str) -> float | None:
    if text.lower() == "none":
        return None
    try:
        return float(text) or None
    except ValueError:
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not a number or `none`") from None


def _decimal_or_hex(text: str) -> int:
    try:
        return int(text, 16 if text.lower().startswith("0x") else 10)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not a number") from None


def add_targets(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXIT_CODES
    parser.add_argument(
        "targets", nargs="*", metavar="TARGET", help="an address, name, CIDR block or first-last"
    )
    parser.add_argument(
        "-f",
        "--file",
        action="append",
        default=[],
        help="read targets from FILE, or from standard input for -; repeatable",
    )
    parser.add_argument(
        "--format",
        choices=("text", "jsonl", "csv"),
        default="text",
        help="how to print each probe (text)",
    )


def add_ports(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-p", "--ports", action="append", required=True, help="such as 22,8000-8100; repeatable"
    )


def add_timing_options(
    parser: argparse.ArgumentParser, default_count: str, default_interval: str
) -> Callable[..., object]:
    """Returns the function that adds more to the group."""
    # A flag that is left out is not passed on, so the defaults live in the library alone.
    timing = parser.add_argument_group("timing", argument_default=argparse.SUPPRESS).add_argument
    timing("-c", "--count", type=int, metavar="N", help=f"rounds of probes ({default_count})")
    timing(
        "--interval",
        type=float,
        metavar="SECONDS",
        help=f"from the start of one round to the next ({default_interval})",
    )
    timing(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help=f"how long each probe waits ({DEFAULTS['timeout']:g})",
    )
    timing(
        "--retries",
        type=int,
        metavar="N",
        help=f"how often a silent probe is sent again ({DEFAULTS['retries']})",
    )
    timing(
        "--rate",
        type=_rate,
        metavar="N",
        help=f"probes a second; `none` or 0 for no limit ({DEFAULTS['rate']})",
    )
    return timing


def add_packet_options(parser: argparse.ArgumentParser, ttl_help: str, has_payload: bool) -> None:
    packets = parser.add_argument_group("packets", argument_default=argparse.SUPPRESS)
    families = packets.add_mutually_exclusive_group()
    for family in (4, 6):
        families.add_argument(
            f"-{family}",
            dest="family",
            action="store_const",
            const=family,
            default=argparse.SUPPRESS,
            help=f"use a name's IPv{family} address",
        )
    packets.add_argument("--source", metavar="ADDRESS", help="send from this address")
    packets.add_argument("--interface", metavar="NAME", help="send through this interface")
    packets.add_argument("--ttl", type=int, metavar="N", help=ttl_help)
    packets.add_argument(
        "--tos", type=_decimal_or_hex, metavar="N", help="type of service, or traffic class"
    )
    if has_payload:
        packets.add_argument("--size", type=int, metavar="BYTES", help="the payload's length")
        packets.add_argument("--dont-fragment", action="store_true", help="forbid fragmentation")


def add_options(parser: argparse.ArgumentParser, default_count: str, has_payload: bool) -> None:
    add_progress_flag(parser)
    timing = add_timing_options(parser, default_count, f"{DEFAULTS['interval']:g}")
    timing(
        "--workers",
        type=int,
        metavar="N",
        help=f"threads that share the probes and the rate ({DEFAULTS['workers']})",
    )
    add_packet_options(parser, "time to live, or hop limit", has_payload)


def given_options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in DEFAULTS if name in args}


def given_targets(args: argparse.Namespace, port_count: int = 1) -> list[Target]:
    zone = getattr(args, "interface", "")
    probes_each = port_count * max(getattr(args, "count", 1), 1)
    targets = list(parse_targets(args.targets, zone, in_bulk=True))
    for path in args.file:
        targets += read_target_file(path, _native.MAX_PROBES, zone, probes_each, in_bulk=True)
    if not targets and args.file:
        raise TargetError(f"there are no targets in {', '.join(map(quoted, args.file))}")
    if not targets:
        raise TargetError("give at least one TARGET, or a file of them with -f")
    return targets
