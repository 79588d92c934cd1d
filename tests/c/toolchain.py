"""Builds C test programs. Each source is compiled once a process for each set of flags."""

import atexit
import functools
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
SOURCES = HERE.parent.parent / "csrc"
WIRE = sorted(SOURCES.glob("wire/*.c"))
PORTABLE = sorted([*SOURCES.glob("engine/**/*.c"), *SOURCES.glob("results/*.c"), *WIRE])
LINUX_PLATFORM = sorted([*SOURCES.glob("platform/*.c"), *SOURCES.glob("platform/linux/*.c")])
SIMULATED = [*PORTABLE, *sorted(HERE.glob("sim*.c")), HERE / "rig.c"]
COUNTED_MEMORY = "-Wl,--wrap=malloc,--wrap=calloc,--wrap=free"
STRICT = ["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"]
SANITIZED = ["-g", "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
# tests/coverage/run.py names a directory here, to have gcov's counts left in it.
COVERAGE_VARIABLE = "RAWPROBE_C_COVERAGE"
COUNTING = ["-O0", "--coverage"]  # with no sanitizer, whose checks would count as branches


def run(*command: str | Path, cwd: Path | None = None, timeout: float = 300) -> str:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=timeout)
    assert done.returncode == 0, done.stderr[-5000:]
    return done.stdout


@dataclass(frozen=True)
class Toolchain:
    compiler: str
    flags: tuple[str, ...]

    @functools.cached_property
    def _directory(self) -> Path:
        kept_in = os.environ.get(COVERAGE_VARIABLE)
        directory = tempfile.mkdtemp(prefix="rawprobe-c-", dir=kept_in)
        if not kept_in:
            atexit.register(shutil.rmtree, directory)
        return Path(directory)

    def _call(self, *arguments: str | Path) -> None:
        includes = [f"-I{SOURCES}", f"-I{HERE}"]
        run(self.compiler, *STRICT, *self.flags, *includes, *arguments, cwd=self._directory)

    def program(self, name: str, sources: Iterable[Path], *link_flags: str) -> Path:
        program = self._directory / name
        if not program.exists():
            objects = {source: self._directory / f"{source.stem}.o" for source in sources}
            missing = [source for source, built in objects.items() if not built.exists()]
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                list(pool.map(functools.partial(self._call, "-c"), missing))
            self._call(*objects.values(), *link_flags, "-o", program)
        return program


GCC = Toolchain("gcc", tuple(COUNTING if COVERAGE_VARIABLE in os.environ else SANITIZED))


def simulation() -> Path:
    sources = [*sorted((HERE / "simulation").glob("*.c")), *SIMULATED]
    return GCC.program("simulation", sources, COUNTED_MEMORY, "-Wl,--wrap=rp_launch")
