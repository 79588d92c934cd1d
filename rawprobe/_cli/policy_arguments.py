"""The arguments that say what a policy is, shared by `check` and `baseline`."""

import argparse

SPEC_HELP = """\
A SPEC is TARGET (ping, TCP 22, 53, 80 and 443, and UDP 53), TARGET:PORTS (TCP)
or TARGET:PORTS/udp. Put IPv6 in brackets when a port follows: [2001:db8::9]:443."""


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
