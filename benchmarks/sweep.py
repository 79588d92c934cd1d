"""Times an ICMP sweep against a bare C loop, between two throwaway network namespaces.

Needs gcc, iproute2, util-linux and either root or user namespaces. Exits 1 if a reply is lost or
the median ratio is under the target.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import rawprobe

BLOCK, TARGETS = "198.18.0.0/15", 1 << 17
LEAST_RATIO = 0.8
SEAL = "unshare --user --map-root-user --net --mount"
SET_UP = f"""
mount -t tmpfs none /run
ip netns add far
ip link add near type veth peer name far netns far
ip address add 192.0.2.2/24 dev near
ip link set near up
ip -n far address add 192.0.2.1/24 dev far
ip -n far link set far up
ip -n far link set lo up
ip -n far route add local {BLOCK} dev lo
ip route add {BLOCK} via 192.0.2.1
"""


class Sample(NamedTuple):
    replies: int
    seconds: float
    system_calls: int


def run_bare_loop(program: Path, socket_type: str) -> Sample:
    replies, seconds, calls = subprocess.check_output([program, socket_type]).split()
    return Sample(int(replies), float(seconds), int(calls))


def run_rawprobe(socket_type: str) -> Sample:
    began = time.perf_counter()
    results = rawprobe.sweep(BLOCK, rate=None)
    replies = results.counts()[rawprobe.Outcome.ANSWERED]
    seconds = time.perf_counter() - began
    if (results.stats.socket_type, results.stats.sent) != (socket_type, TARGETS):
        sys.exit(f"not one probe a target on a {socket_type} socket: {results.stats}")
    return Sample(replies, seconds, results.stats.system_calls)


def spread(values: list[float], form: str) -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def compare(program: Path, socket_type: str, rounds: int) -> bool:
    runners: dict[str, Callable[[], Sample]] = {
        "bare loop": lambda: run_bare_loop(program, socket_type),
        "rawprobe": lambda: run_rawprobe(socket_type),
    }
    samples: dict[str, list[Sample]] = {name: [] for name in runners}
    for runner in runners.values():
        runner()  # to warm up
    for number in range(rounds):
        for name in sorted(runners, reverse=number % 2 == 1):
            samples[name].append(runners[name]())

    print(f"{socket_type} socket, {rounds} rounds: median (lowest to highest)")
    for name, runs in samples.items():
        rates = spread([TARGETS / run.seconds for run in runs], ",.0f")
        calls = statistics.median(run.system_calls for run in runs) / TARGETS
        lost = sum(TARGETS - run.replies for run in runs)
        print(f"  {name:10} {rates} a second, {calls:.3f} system calls a probe, {lost} lost")
    ratios = [bare.seconds / ours.seconds for bare, ours in zip(*samples.values(), strict=True)]
    print(f"  {'ratio':10} {spread(ratios, '.2f')}")
    is_complete = all(run.replies == TARGETS for runs in samples.values() for run in runs)
    return is_complete and statistics.median(ratios) >= LEAST_RATIO


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--sealed", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if not arguments.sealed:
        os.environ["PATH"] += ":/usr/sbin:/sbin"
        os.execvp("unshare", [*SEAL.split(), sys.executable, *sys.argv, "--sealed"])
    if subprocess.check_output(["ip", "-oneline", "link", "show", "up"]):
        sys.exit("this is not a new network namespace; run without --sealed")
    with tempfile.TemporaryDirectory() as directory:
        program = Path(directory, "bare_loop")
        source = Path(__file__).with_name("bare_loop.c")
        subprocess.run(["gcc", "-std=c11", "-O2", source, "-o", program], check=True)
        subprocess.run(["sh", "-ec", SET_UP], check=True)
        # A new namespace starts with ping sockets off.
        raw_is_met = compare(program, "raw", arguments.rounds)
        Path("/proc/sys/net/ipv4/ping_group_range").write_text("0 0")
        ping_is_met = compare(program, "ping", arguments.rounds)
    return 0 if raw_is_met and ping_is_met else 1


if __name__ == "__main__":
    sys.exit(main())
