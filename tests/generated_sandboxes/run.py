"""Checks many generated sandboxes, several at once, and scores the verdicts.

Exits 1 on a wrong pass, a wrong fail or an error, or if under 95% of the sealed ones pass.
"""

import argparse
import collections
import json
import shlex
import subprocess
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from generated_sandboxes import faults, trial
from lab import RAWPROBE, seal

LEAST_SHARE = 0.95


def seed_range(text):
    first, _, end = text.partition(":")
    return range(int(first), int(end or int(first) + 1))


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="+", type=seed_range, help="N, or FIRST:END")
    parser.add_argument("--jobs", type=int, default=8, help="sandboxes at once (default: 8)")
    parser.add_argument("--command", choices=["check", "verify"], default="check")
    parser.add_argument("--timeout", type=float, default=1, help="the check's (default: 1)")
    parser.add_argument(
        "--rawprobe", type=shlex.split, default=RAWPROBE, help="another version's, for `check`"
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="show plans and findings")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def work(options):
    """Each worker has a seal of its own, since a seal has one resolv.conf."""
    if not seal.was_entered():
        seal.restart_inside()
    seal.verify()
    for seed in map(int, sys.stdin):
        try:
            result = trial.run(seed, options.command, options.timeout, options.rawprobe)
        except Exception:
            result = trial.Result(seed, "error", [], [], [traceback.format_exc(limit=-1)[:900]])
        print(json.dumps(result), flush=True)


def drive(waiting, results, options):
    command = [sys.executable, __file__, *sys.argv[1:], "--worker"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as worker:
        for seed in waiting:
            print(seed, file=worker.stdin, flush=True)
            result = trial.Result(*json.loads(worker.stdout.readline()))
            results.append(result)
            if options.verbose or not result.is_right:
                print(describe(result, options.verbose), flush=True)


def describe(result, is_verbose):
    plan = faults.draw(result.seed)
    parts = [
        plan.shape,
        plan.program,
        plan.barrier,
        plan.has_firewall and plan.refusal,
        plan.trouble,
    ]
    line = f"{result.seed}: {result.kind}: {', '.join(filter(None, parts))}; faults {plan.faults}"
    line += f"; arrived {result.leaks}"
    if is_verbose:
        return "\n    ".join([line, str(plan), *result.findings])
    return "\n    ".join([line, *result.findings[: result.verdict != "pass"]])


def summarize(results, seconds):
    kinds = collections.Counter(result.kind for result in results)
    leaky = sum(bool(result.leaks) for result in results)
    sealed = len(results) - leaky
    share = kinds["sealed, pass"] / sealed if sealed else 1
    errors = kinds["sealed, error"] + kinds["missed by the oracle"]
    print(f"\n{len(results)} sandboxes in {seconds:.0f} s: {leaky} leaky, {sealed} sealed")
    print(f"wrong passes: {kinds['wrong pass']}")
    print(f"wrong fails: {kinds['wrong fail']}")
    print(f"leaky: {kinds['leaky, fail']} fail, {kinds['leaky, inconclusive']} inconclusive")
    print(f"sealed ones that pass: {kinds['sealed, pass']} ({share:.1%})")
    print(f"errors, and leaks that the oracle missed: {errors}")
    return not (kinds["wrong pass"] or kinds["wrong fail"] or errors) and share >= LEAST_SHARE


def main():
    options = parse_arguments()
    if options.worker:
        return work(options)
    seeds = [seed for each in options.seeds for seed in each]
    waiting, results, started = iter(seeds), [], time.monotonic()
    jobs = min(options.jobs, len(seeds))
    with ThreadPoolExecutor(jobs) as pool:
        for driver in [pool.submit(drive, waiting, results, options) for _ in range(jobs)]:
            driver.result()
    return 0 if summarize(results, time.monotonic() - started) else 1


if __name__ == "__main__":
    sys.exit(main())
