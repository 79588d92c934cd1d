"""Runs each case of the C tests, built under the sanitizers."""

import re

import pytest
from c.toolchain import (
    COUNTED_MEMORY,
    GCC,
    HERE,
    LINUX_PLATFORM,
    PORTABLE,
    SIMULATED,
    SOURCES,
    STRICT,
    run,
)

CASES = [
    pytest.param(path, name, id=name)
    for path in sorted(HERE.glob("*_cases.c"))
    for name in re.findall(r"CASE\((\w+)\)", path.read_text())
]


@pytest.mark.parametrize(("source", "case"), CASES)
def test_case(source, case):
    run(GCC.program(source.stem, [source, *SIMULATED], COUNTED_MEMORY), case)


def test_the_linux_build_has_no_warnings_and_needs_no_interpreter(tmp_path):
    library = ["-O2", "-shared", "-fPIC", "-Wl,--no-undefined", "-o", tmp_path / "engine.so"]
    run("gcc", *STRICT, f"-I{SOURCES}", *library, *PORTABLE, *LINUX_PLATFORM)
