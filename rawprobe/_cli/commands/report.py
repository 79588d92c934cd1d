"""Merge the JSON reports of many sandboxes into one, leaks first. Sends nothing.

A sandbox is named by its `sandbox` label, else by its hostname, else by its file.
Exits with the worst verdict: 0 on a pass, 1 on a fail and 3 when it is inconclusive,
as it is when a report is missing or unreadable. Bad arguments exit 2.
"""

import argparse

from ..merged_output import MergedOutput, add_merged_arguments


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "reports",
        nargs="+",
        metavar="FILE_OR_FOLDER",
        help="JSON from check, verify, report or fleet; a folder is searched, and - is stdin",
    )
    add_merged_arguments(parser)
    add("-o", "--output", metavar="FILE", help="write it here, atomically")


def run(args: argparse.Namespace) -> int:
    return MergedOutput(args, args.output, args.reports).deliver(args.reports)
