"""The hardware and software of a run, and how much of the machine it had to itself."""

import os
import platform
import re
import subprocess
import time
from importlib import metadata
from pathlib import Path

_PROGRAMS = ("gcc --version", "fping -v", "nmap -V", "zmap -V", "masscan -V", "ping -V")
_PACKAGES = ("gufo_ping", "icmplib", "scapy", "dpkt", "numpy", "pandas")


def _says(*argv: object) -> str:
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True)
    return done.stdout or done.stderr


def _version(command: str) -> str:
    found = re.search(r"\d[\d.]+", _says(*command.split()))
    return f"{command.split()[0]} {found[0] if found else 'of an unknown version'}"


def describe(python: Path) -> str:
    cpu = dict(re.findall(r"^(.+?):\s+(.+)$", _says("lscpu"), re.MULTILINE))
    kind = "A virtual machine" if "Hypervisor vendor" in cpu else "A machine"
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    versions = [
        *map(_version, _PROGRAMS),
        *(f"{name} {metadata.version(name)}" for name in _PACKAGES),
    ]
    return (
        f"{kind} with {len(os.sched_getaffinity(0))} cores of {cpu.get('Model name', 'a CPU')}"
        f" ({platform.machine()}) and {memory:.0f} GiB, on Linux"
        f" {platform.release().partition('-')[0]} and {_says(python, '-V').strip()},"
        f" with {', '.join(versions[:-1])} and {versions[-1]}."
    )


def _others_cpu_seconds() -> float:
    """With what the hypervisor gave to other machines."""
    user, nice, system, *_, steal = map(int, Path("/proc/stat").read_text().split()[1:9])
    return (user + nice + system + steal) / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


class Watch:
    """Started with the run. A busy machine bends every figure, so the report says if it was."""

    def __init__(self) -> None:
        self._began, self._others = time.monotonic(), _others_cpu_seconds()

    def __str__(self) -> str:
        seconds = time.monotonic() - self._began
        share = max(_others_cpu_seconds() - self._others, 0) / seconds / (os.cpu_count() or 1)
        warning = ", so these figures are unreliable" if share > 0.1 else ""
        return f"Other programs used {share:.0%} of the CPUs{warning}."
