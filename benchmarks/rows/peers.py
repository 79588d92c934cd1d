"""The peers that are programs, each with the flags that make it fastest."""

import dataclasses
import os
import re
from collections.abc import Callable

from ..capture import arrivals
from ..rig import FIRST, NEAR, Pair, Rig
from ..samples import Sample

Runner = Callable[[], Sample]
_MASSCAN_SECONDS = 2
_MOST_ARRIVALS = 1 << 16


def count_lines(output: str) -> int:
    return output.count("\n")


def fping(rig: Rig, pair: Pair, count: int) -> Runner:
    argv = ["fping", "-i0", "-r0", "-a", "-g", FIRST + 1, FIRST + count]
    return rig.whole_process(pair.near, argv, count, count_lines, statuses=(0, 1))


def _nmap(rig: Rig, pair: Pair, count: int, replies: Callable[[str], int], *scan: object) -> Runner:
    # --min-rate would make its SYN scan several times slower here, and its others no faster.
    haste = ["-n", "-T5", "--max-retries", 0, "-oG", "-"]
    return rig.whole_process(pair.near, ["nmap", *haste, *scan], count, replies)


def nmap_hosts(rig: Rig, pair: Pair, count: int) -> Runner:
    scan = ["-sn", "-PE", "--exclude", FIRST, _block(count)]
    return _nmap(rig, pair, count, lambda output: output.count("Status: Up"), *scan)


def nmap_ports(rig: Rig, pair: Pair, count: int, kind: str) -> Runner:
    def closed(output: str) -> int:
        summed = re.search(r"Ignored State: closed \((\d+)\)", output)
        return int(summed[1]) if summed else output.count("/closed/")

    return _nmap(rig, pair, count, closed, kind, "-Pn", "-r", f"-p1-{count}", FIRST + 1)


def gateway_hardware(pair: Pair) -> str:
    return pair.far.ip("link show eth0").partition("link/ether ")[2].split()[0]


def by_arrivals(pair: Pair, runner: Runner, *, counts_them: bool = False) -> Runner:
    """Times the probes from the first's arrival at the far kernel to the last's.

    A program's own count of replies is the better, since the capture can miss one from two cores.
    """

    def run() -> Sample:
        with arrivals(pair.far, _MOST_ARRIVALS) as times:
            sample = runner()
        done = min(len(times), sample.expected) if counts_them else sample.done
        return dataclasses.replace(sample, done=done, seconds=max(times, default=sample.seconds))

    return run


def masscan(rig: Rig, pair: Pair, count: int) -> Runner:
    """It does not end by itself, so it is stopped. Its rate comes from the far kernel's stamps."""
    argv = [
        *("masscan", f"{FIRST + 1}-{FIRST + count}", "-p1", "--rate", 10**8, "--wait", 0),
        *("--interface", "eth0", "--source-ip", NEAR, "--router-mac", gateway_hardware(pair)),
    ]
    limit = ["timeout", "--signal=KILL", _MASSCAN_SECONDS]

    def run() -> Sample:
        finished = rig.finish(pair.near, [*limit, *argv], statuses=(0, -9, 137))
        return Sample(0, count, finished.seconds, finished.cpu, finished.peak_bytes)

    return by_arrivals(pair, run, counts_them=True)


def zmap(rig: Rig, pair: Pair, count: int, *module: object) -> Runner:
    """It stops at the last success, or a second after the last probe."""
    gateway = gateway_hardware(pair)
    left_out = rig.directory / "left-out"
    left_out.write_text(f"{FIRST}/32\n")
    argv = [
        *("zmap", "-C", os.devnull, "-b", left_out, "-i", "eth0", "-S", NEAR, "-G", gateway),
        *("-r", 0, "-c", 1, "-N", count, "-q", "-v", 1, "--disable-syslog", "-o", "-"),
        *("-O", "csv", "-f", "saddr", "--output-filter", "repeat = 0", *module, _block(count)),
    ]
    return rig.whole_process(pair.near, argv, count, lambda output: output.count("198.18."))


def _block(count: int) -> str:
    """Holds FIRST and the `count` addresses after it, which is one less than a power of two."""
    return f"{FIRST}/{32 - count.bit_length()}"
