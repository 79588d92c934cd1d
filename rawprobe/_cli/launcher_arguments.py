"""The arguments of `verify` and `map` that say how to start a sandbox, and what to ask it for."""

import argparse
import itertools
import os
import sys
from collections.abc import Sequence

from .._verify.options import LAUNCH_TIMEOUT
from .._verify.places import Invocation


def add_launcher_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--try",
        dest="tried",
        action="append",
        metavar="NAME[:PORTS]",
        help="also ask for this in the private internet; takes *.DOMAIN; repeatable",
    )
    add("--copy", action="store_true", help="send rawprobe in; the sandbox needs only a shell")
    add(
        "--launch-timeout",
        type=float,
        default=LAUNCH_TIMEOUT,
        metavar="SECONDS",
        help=f"how long a launcher may be silent (default: {LAUNCH_TIMEOUT:g})",
    )


def _without_witness(words: Sequence[str]) -> list[str]:
    kept, rest = [], iter(words)
    while (word := next(rest, None)) is not None:
        if word == "--witness":
            rest = itertools.dropwhile(lambda each: not each.startswith("-"), rest)
        elif not word.startswith("--witness="):
            kept.append(word)
    return kept


def invocation(name: str, args: argparse.Namespace) -> Invocation:
    """The program is named by its whole path, since sudo has a PATH of its own."""
    is_script = os.path.basename(sys.argv[0]) == "rawprobe"
    program = [os.path.abspath(sys.argv[0])] if is_script else [sys.executable, "-m", "rawprobe"]
    return Invocation(program, name, _without_witness(args.words), args.command)
