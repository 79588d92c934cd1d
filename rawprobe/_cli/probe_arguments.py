"""The arguments that `ping`, `tcp`, `udp` and `trace` share. The library checks their values."""

import argparse
from collections.abc import Callable
from typing import Any

from .._probing.options import DEFAULTS
from .._results.outcome import Outcome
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


def _outcomes(text: str) -> list[Outcome]:
    try:
        return [Outcome(word.strip().lower()) for word in text.split(",")]
    except ValueError:
        message = f"{quoted(text)} is not one of {', '.join(Outcome)}"
        raise argparse.ArgumentTypeError(message) from None


def _add_output_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXIT_CODES
    output = parser.add_argument_group("output").add_argument
    output("--format", choices=("text", "jsonl", "csv"), default="text", help="how to print (text)")
    output(
        "--show",
        action="extend",
        type=_outcomes,
        default=[],
        metavar="OUTCOME",
        help=f"print only what ended so: {', '.join(Outcome)}; repeatable",
    )
    output("--summary", action="store_true", help="print a row for each host, not for each probe")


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
    _add_output_options(parser)
    add_progress_flag(parser)
    timing = add_timing_options(parser, default_count, f"{DEFAULTS['interval']:g}")
    timing(
        "--workers",
        type=int,
        metavar="N",
        help=f"threads that share the probes and the rate ({DEFAULTS['workers']})",
    )
    timing(
        "--link",
        action="store_true",
        help="send by a packet socket, which is faster and goes round this machine's firewall",
    )
    add_packet_options(parser, "time to live, or hop limit", has_payload)


def given_options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in DEFAULTS if name in args}
