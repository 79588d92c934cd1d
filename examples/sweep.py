"""Pings every address in the given ranges at a high rate, and prints those that answer.

python sweep.py 198.18.0.0/16 --rate 200000 >alive.txt
"""

import argparse
import sys

import rawprobe


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ranges", nargs="+", help="networks that you run, or may test")
    parser.add_argument("--rate", type=float, default=100_000, help="probes a second; 0: no limit")
    args = parser.parse_args()

    try:
        # One retry, since a burst can overflow a queue on the way.
        results = rawprobe.sweep(args.ranges, rate=args.rate or None, retries=1)
    except rawprobe.RawprobeError as error:
        parser.error(str(error))

    # Results keeps compact records. Only those that are iterated over become Python objects.
    for probe in results.where("answered"):
        print(probe.address)

    counts = results.counts()
    outcomes = ", ".join(f"{number:,} {outcome}" for outcome, number in counts.most_common())
    print(f"{len(results):,} in {results.stats.seconds:.2f} s: {outcomes}", file=sys.stderr)
    # An error is this machine's failure, and says nothing about that address.
    return 3 if counts[rawprobe.Outcome.ERROR] else 0


if __name__ == "__main__":
    sys.exit(main())
