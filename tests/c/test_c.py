"""Builds the C tests under the sanitizers, and runs each of their cases as a test."""

import re
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SOURCES = HERE.parent.parent / "csrc"
PORTABLE = [path for path in sorted(SOURCES.glob("*.c")) if not path.match("sys_*")]
STRICT = ["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"]
SANITIZED = ["-g", "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
CASES = [
    pytest.param(path.stem, name, id=name)
    for path in sorted(HERE.glob("*_cases.c"))
    for name in re.findall(r"CASE\((\w+)\)", path.read_text())
]


def run(*command: str | Path, cwd: Path | None = None) -> None:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.fixture(scope="module")
def programs(tmp_path_factory: pytest.TempPathFactory) -> Path:
    built = tmp_path_factory.mktemp("c")
    gcc = ["gcc", *STRICT, *SANITIZED, f"-I{SOURCES}"]
    run(*gcc, "-c", *PORTABLE, HERE / "sim.c", cwd=built)
    shared = [*built.glob("*.o"), "-Wl,--wrap=malloc,--wrap=calloc"]
    for source in HERE.glob("*_cases.c"):
        run(*gcc, source, *shared, "-o", built / source.stem)
    return built


@pytest.mark.parametrize(("program", "case"), CASES)
def test_case(programs: Path, program: str, case: str) -> None:
    run(programs / program, case)


def test_the_linux_build_has_no_warnings_and_needs_no_interpreter(tmp_path: Path) -> None:
    library = ["-O2", "-shared", "-fPIC", "-Wl,--no-undefined", "-o", tmp_path / "engine.so"]
    run("gcc", *STRICT, *library, *PORTABLE, SOURCES / "sys_linux.c")
