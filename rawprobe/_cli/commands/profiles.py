"""List the built-in profiles, or print one as the policy that it is. Sends nothing."""

import argparse
import tomllib

from ..._policy import profiles
from .. import exits


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name", nargs="?", choices=profiles.NAMES, metavar="NAME", help="the profile to print"
    )


def run(args: argparse.Namespace) -> int:
    if args.name:
        print(profiles.text(args.name), end="")
        return exits.PASS
    for name in profiles.NAMES:
        print(f"{name:<17}{tomllib.loads(profiles.text(name))['description']}")
    print("\n`rawprobe check --profile NAME --dry-run` lists a profile's probes and sends nothing.")
    return exits.PASS
