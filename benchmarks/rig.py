"""The test hosts, the programs under test, and running one of them with a meter on it."""

import functools
import json
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Sequence
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any, NamedTuple

from lab import DECOYS4, FAR_RANGE, Host, Lab

from . import ROOT
from .samples import RunError, Sample, Series

NEAR, GATEWAY = "192.0.2.2", "192.0.2.1"
FIRST = IPv4Address("198.18.0.0")
LONGEST_RUN = 600

_HERE = Path(__file__).parent
_SOURCES = ("csrc", "rawprobe", "pyproject.toml", "setup.py", "README.md", "LICENSE")


def addresses(count: int, first: IPv4Address = FIRST) -> str:
    return f"{first}-{first + count - 1}"


class Pair(NamedTuple):
    near: Host
    far: Host


class Finished(NamedTuple):
    output: str
    seconds: float
    cpu: float
    peak_bytes: int


def _set_up(*argv: object) -> None:
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(done.args)} failed:\n{done.stdout}{done.stderr}")


def install_cleanly(directory: Path) -> Path:
    """Builds a wheel of the checkout, and returns the Python of an environment with only that."""
    source, python = directory / "source", directory / "venv/bin/python"
    source.mkdir()
    for name in _SOURCES:
        if (ROOT / name).is_dir():
            built = shutil.ignore_patterns("*.so", "__pycache__")
            shutil.copytree(ROOT / name, source / name, ignore=built)
        else:
            shutil.copy(ROOT / name, source)
    pip = (sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-cache-dir")
    _set_up(*pip, "wheel", "--no-index", "--no-build-isolation", "-w", directory, source)
    _set_up(sys.executable, "-m", "venv", "--without-pip", directory / "venv")
    _set_up(*pip, "--python", python, "install", "--no-index", *directory.glob("*.whl"))
    return python


class Rig:
    def __init__(
        self, lab: Lab, directory: Path, python: Path, *, is_quick: bool, rounds: int | None
    ) -> None:
        self.lab, self.directory, self.python = lab, directory, python
        self.command = python.with_name("rawprobe")
        self._is_quick, self._rounds = is_quick, rounds

    def size(self, full: int, quick: int) -> int:
        return quick if self._is_quick else full

    def rounds(self, full: int) -> int:
        return self._rounds or self.size(full, min(full, 2))

    def pair(self, *, ping_sockets: bool = True) -> Pair:
        """New hosts on a veth pair. The far one owns FAR_RANGE, and discards DECOYS4."""
        near, far = self.lab.host("near", ping_sockets=ping_sockets), self.lab.host("far")
        self.lab.link(near, far, [f"{NEAR}/24"], [f"{GATEWAY}/24"])
        near.ip(f"route add {FAR_RANGE} via {GATEWAY}", f"route add {DECOYS4} via {GATEWAY}")
        far.ip(f"route add local {FAR_RANGE} dev lo", f"route add blackhole {DECOYS4}")
        # Also resolves the gateway, so that no measured probe waits for ARP.
        self.finish(near, [self.compiled("bare_icmp"), "raw", 1, FIRST, self.size(16384, 64)])
        return Pair(near, far)

    def compiled(self, name: str) -> Path:
        program = self.directory / name
        if not program.exists():
            flags = ("-std=c11", "-O2", "-Wall", "-Wextra", "-pthread")
            _set_up("gcc", *flags, _HERE / f"c/{name}.c", "-o", program)
        return program

    def script(self, name: str, *arguments: object) -> list[object]:
        return [self.python, _HERE / f"programs/{name}.py", *arguments]

    @functools.cached_property
    def with_peers(self) -> dict[str, str]:
        """Lends the interpreter under test our packages, behind its own rawprobe."""
        ask = "import rawprobe; print(*rawprobe.__path__)"
        package = subprocess.check_output([self.python, "-P", "-c", ask], text=True).strip()
        return {"PYTHONPATH": f"{Path(package).parent}{os.pathsep}{sysconfig.get_path('purelib')}"}

    def finish(
        self,
        host: Host,
        argv: Sequence[object],
        env: dict[str, str] | None = None,
        statuses: Sequence[int] = (0,),
    ) -> Finished:
        meter, output = self.directory / "meter", self.directory / "output"
        with output.open("w") as file:
            metered = [self.compiled("metered"), meter, LONGEST_RUN, *argv]
            done = host.run(metered, stdout=file, env=env, timeout=None, cwd=self.directory)
        seconds, cpu, peak_kib, status = map(float, meter.read_text().split())
        if status not in statuses:
            last_words = done.stderr.strip().rpartition("\n")[2]
            raise RunError(f"exit status {status:.0f}: {last_words}")
        return Finished(output.read_text(), seconds, cpu, int(peak_kib) * 1024)

    def whole_process(
        self,
        host: Host,
        argv: Sequence[object],
        expected: int,
        count: Callable[[str], int],
        **options: Any,
    ) -> Callable[[], Sample]:
        """Timed from fork to exit. `count` finds the replies in what it printed."""

        def run() -> Sample:
            output, seconds, cpu, peak_bytes = self.finish(host, argv, **options)
            return Sample(count(output), expected, seconds, cpu, peak_bytes)

        return run

    def self_timed(self, host: Host, argv: Sequence[object], expected: int) -> Callable[[], Sample]:
        """For a program that prints `done`, `seconds` and any extras as a JSON object."""

        def run() -> Sample:
            finished = self.finish(host, argv)
            said = json.loads(finished.output)
            done, seconds = said.pop("done"), said.pop("seconds")
            return Sample(done, expected, seconds, finished.cpu, finished.peak_bytes, said)

        return run

    def probing(
        self, host: Host, expected: int, function: str, *arguments: object, **options: object
    ) -> Callable[[], Sample]:
        """One call of `rawprobe.<function>`, in a new process."""
        call = json.dumps([function, arguments, options])
        return self.self_timed(host, self.script("probe", call), expected)

    def calls(self, host: Host, script: str, *arguments: object, rounds: int) -> dict[str, Series]:
        """Runs a script that times its contenders in turn, within one process."""
        argv = self.script(script, self.rounds(rounds), *arguments)
        results: dict[str, Series] = {}
        for line in self.finish(host, argv, self.with_peers).output.splitlines():
            said = json.loads(line)
            samples = results.setdefault(said.pop("name"), Series()).samples
            samples[len(samples)] = Sample(**said)
        return results
