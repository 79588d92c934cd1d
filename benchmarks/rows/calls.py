"""Work that is timed inside one Python process: packets, and the bulk paths."""

import subprocess

from lab import FAR_RANGE

from ..rig import Rig
from ..scoring import EACH, RATE, SECONDS, Table, Target, faster

_ROWS = RATE._replace(heading="Rows a second")


def _against(
    rig: Rig, work: str, rival: str, times: float, script: str, *arguments: object
) -> Table:
    results = rig.calls(rig.lab.host("alone"), script, *arguments, rounds=11)
    return Table(work, results, [EACH], [faster("rawprobe", rival, times)], "Calls")


def checksum(rig: Rig) -> Table:
    return _against(rig, "1,500 bytes.", "scapy", 100, "checksums", 1500, "scapy")


def vector(rig: Rig) -> Table:
    ask = "from rawprobe._wire import CHECKSUM_PATH; print(CHECKSUM_PATH)"
    path = subprocess.check_output([rig.python, "-P", "-c", ask], text=True).strip()
    work = f"64 KiB, on the path chosen here ({path}) and on rawprobe's portable one."
    return _against(rig, work, "portable", 2, "checksums", 65_536, "portable")


def packets(rig: Rig, work: str) -> Table:
    words = {
        "parse": "IPv4, TCP and 4 bytes of data; the TTL and both ports are read.",
        "build": "IPv4, TCP and 4 bytes of data, from fields to the same checksummed bytes.",
    }
    return _against(rig, words[work], "dpkt", 3, "packets", work)


def _rate_of(name: str, at_least: int) -> Target:
    label = f"{name}: rows a second"
    return Target(label, lambda sample: sample.rate, name, at_least=at_least, form=",.0f")


def writers(rig: Rig) -> Table:
    count = rig.size(1 << 17, 4096)
    results = rig.calls(rig.pair().near, "bulk", "writers", FAR_RANGE, count, rounds=7)
    work = f"{count:,} answered probes, through the commands' writers to /dev/null."
    return Table(work, results, [_ROWS], [_rate_of(name, 200_000) for name in results], "Rows")


def strings(rig: Rig) -> Table:
    count = rig.size(100_000, 5000)
    results = rig.calls(rig.pair().near, "bulk", "strings", FAR_RANGE, count, rounds=5)
    return Table(
        f"A shuffled list of {count:,}, from the call until the first probe could be sent."
        " The standard library's `ipaddress` only parses them.",
        results,
        [_ROWS, SECONDS],
        [_rate_of("rawprobe", 1_000_000)],
        "Rows",
    )


def columns(rig: Rig) -> Table:
    count = rig.size(1_000_000, 20_000)
    results = rig.calls(rig.pair().near, "bulk", "columns", FAR_RANGE, count, rounds=3)
    return Table(
        f"{count:,} answered probes through `Results.columns`, and a hundredth of them as dicts.",
        results,
        [_ROWS, SECONDS],
        [_rate_of(name, 1_000_000) for name in ("numpy, rtt", "pandas, 3 numbers")],
        "Rows",
    )
