"""The arguments that say what a policy is, shared by `check` and `baseline`."""

import argparse

from .._isolation.policy.build import build_policy
from .._isolation.policy.rules import Policy

SPEC_HELP = """\
A SPEC is TARGET (ping, TCP 22, 53, 80 and 443, and UDP 53), TARGET:PORTS (TCP)
or TARGET:PORTS/udp. Put IPv6 in brackets when a port follows: [2001:db8::9]:443."""


def add_policy_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = SPEC_HELP
    parser.add_argument("policy", nargs="?", metavar="POLICY", help="a TOML file, or - for stdin")
    for flag, metavar, text in (
        ("--profile", "NAME", "deny what a built-in profile lists (see `rawprobe profiles`)"),
        ("--deny", "SPEC", "must not be reachable"),
        ("--allow", "SPEC", "must be reachable, and is taken out of what is denied"),
    ):
        parser.add_argument(flag, action="append", metavar=metavar, help=f"{text}; repeatable")
    parser.add_argument(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="how long each probe waits (default: the policy's, or 1)",
    )


def policy_from(args: argparse.Namespace) -> Policy:
    return build_policy(
        args.policy, deny=args.deny, allow=args.allow, profiles=args.profile, timeout=args.timeout
    )
