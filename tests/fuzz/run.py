"""Runs each libFuzzer target for a while, one at a time. Nothing is sent."""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from fuzz.targets import TARGETS, fuzz


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"any of {', '.join(TARGETS)} (default: all)")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument(
        "--directory", type=Path, default=Path("build/fuzz"), help="for corpora and failing inputs"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(TARGETS):
        parser.error(f"no such target: {', '.join(sorted(unknown))}")
    status = 0
    for name in arguments.targets or TARGETS:
        outcome = fuzz(name, arguments.directory, f"-max_total_time={arguments.seconds}")
        summary = f"{name}: {outcome.executions:,} executions, {outcome.edges} edges"
        print(f"{summary}, {outcome.finding or 'no finding'}", flush=True)
        status |= outcome.finding is not None
    return status


if __name__ == "__main__":
    sys.exit(main())
