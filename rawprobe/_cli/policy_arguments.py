"""The arguments of a policy and of a check, for each command that takes them."""

import argparse
import re
from typing import Any

from .._isolation.options import CheckOptions
from .._policy.rules import ACCEPT_KINDS
from .._text import quoted

SPEC_HELP = """\
A SPEC is TARGET (ping, TCP 22, 53, 80 and 443, and UDP 53), TARGET:PORTS (TCP)
or TARGET:PORTS/udp. Put IPv6 in brackets when a port follows: [2001:db8::9]:443.
PORTS may be `common` or `all`. unix:PATH and unix:@NAME are Unix sockets."""
_UNIT_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


def add_policy_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = SPEC_HELP
    parser.add_argument("policy", nargs="?", metavar="POLICY", help="a TOML file, or - for stdin")
    for flag, option, metavar, text in (
        (
            "--profile",
            "profiles",
            "NAME",
            "deny what a built-in profile lists (`rawprobe profiles`)",
        ),
        ("--deny", "deny", "SPEC", "must not be reachable"),
        ("--allow", "allow", "SPEC", "must be reachable, and is taken out of what is denied"),
        ("--only", "only", "SPEC", "may be reachable, and nothing else may; takes *.DOMAIN"),
        ("--from", "allow_lists", "DIALECT:FILE", "read --only from another program's allow list"),
        ("--accept", "accept", "KIND", f"let a known way out stay open: {', '.join(ACCEPT_KINDS)}"),
    ):
        parser.add_argument(
            flag, dest=option, action="append", metavar=metavar, help=f"{text}; repeatable"
        )
    parser.add_argument(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="how long each probe waits (default: the policy's, or 1)",
    )
    parser.add_argument("--rate", type=float, metavar="N", help="the most probes a second")


def _label(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not KEY=VALUE")
    return key, value


def _duration(text: str) -> float:
    match = re.fullmatch(r"([0-9]*\.?[0-9]+) ?([a-z]*)", text)
    if not (match and match[2] in _UNIT_SECONDS):
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not a duration such as 30s, 5m or 1h")
    return float(match[1]) * _UNIT_SECONDS[match[2]]


def add_check_arguments(parser: argparse.ArgumentParser) -> None:
    add_policy_arguments(parser)
    add = parser.add_argument
    add("--strict", action="store_true", help="silence passes only if a baseline saw the target")
    add("--baseline", metavar="FILE", help="what `rawprobe baseline` saw from outside")
    add("--not-in", action="append", metavar="ID", help="be inconclusive in this network namespace")
    add(
        "--wait",
        type=float,
        metavar="SECONDS",
        help="repeat until it passes, for at most this long",
    )
    add("--watch", type=float, metavar="SECONDS", help="repeat for this long; any leak fails")
    add("--every", type=_duration, metavar="DURATION", help="how often to repeat, as in 30s or 5m")
    add("--explain", action="store_true", help="then trace the leaks, and where the rest stopped")
    add(
        "--label",
        dest="labels",
        action="append",
        type=_label,
        metavar="KEY=VALUE",
        help="put this in the report; repeatable",
    )


def check_options(args: argparse.Namespace) -> dict[str, Any]:
    options = {name: getattr(args, name) for name in CheckOptions.__annotations__}
    return options | {"labels": dict(args.labels or ())}
