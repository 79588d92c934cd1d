"""Runs each case of the C tests of the macOS platform layer."""

import re
from pathlib import Path

import pytest
from c.toolchain import SOURCES, run
from platforms.builds import darwin_program

WIRE = [SOURCES / "wire" / name for name in ("ip.c", "options.c", "checksum.c")]
CASES = [
    pytest.param(path, name, id=name)
    for path in sorted(Path(__file__).parent.glob("*_cases.c"))
    for name in re.findall(r"CASE\((\w+)\)", path.read_text())
]


@pytest.mark.parametrize(("source", "case"), CASES)
def test_case(source, case):
    run(darwin_program(source.stem, [source, *WIRE]), case)
