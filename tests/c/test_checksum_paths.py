"""Every checksum path against a naive sum, under the sanitizers and on emulated processors."""

import functools
import platform
import random
import re
import subprocess
from pathlib import Path

import pytest
from c.toolchain import HERE, SANITIZED, SOURCES, STRICT, run
from scapy.utils import checksum as scapys_checksum

from rawprobe import _wire

PROGRAM = HERE / "checksum_paths.c"
CASES = re.findall(r"CASE\((\w+)\)", PROGRAM.read_text())
MACHINE = platform.machine()
EMULATED = [pytest.param("aarch64", "cortex-a53", "neon", id="arm")]
if MACHINE == "x86_64":
    EMULATED += [
        pytest.param("x86_64", "Nehalem", "portable", id="no-avx"),
        pytest.param("x86_64", "SandyBridge", "portable", id="avx-only"),
        pytest.param("x86_64", "Haswell,-xsave", "portable", id="avx2-that-no-kernel-can-save"),
        pytest.param("x86_64", "Haswell", "avx2", id="avx2"),
    ]


def path_for_this_processor():
    if MACHINE == "aarch64":
        return "neon"
    return "avx2" if "avx2" in Path("/proc/cpuinfo").read_text().split() else "portable"


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    @functools.cache
    def built(machine, *flags):
        program = tmp_path_factory.mktemp("checksum") / machine
        compiler = "gcc" if machine == MACHINE else f"{machine}-linux-gnu-gcc"
        sources = [PROGRAM, *SOURCES.glob("wire/checksum*.c")]
        run(compiler, *STRICT, *flags, f"-I{SOURCES}", *sources, "-o", program)
        return program

    return built


def path_that_passed(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout.strip()


@pytest.mark.parametrize("case", CASES)
def test_under_the_sanitizers(build, case):
    assert path_that_passed(build(MACHINE, *SANITIZED), case) == path_for_this_processor()


@pytest.mark.parametrize(("machine", "processor", "path"), EMULATED)
def test_on_an_emulated_processor(build, machine, processor, path):
    command = [f"qemu-{machine}-static", "-cpu", processor, build(machine, "-O2", "-static")]
    assert {path_that_passed(*command, case) for case in CASES} == {path}


def test_the_extension_chooses_the_same_path():
    assert path_for_this_processor() == _wire.CHECKSUM_PATH


def test_the_extension_agrees_with_scapy():
    data = memoryview(random.Random(1).randbytes(65_536 + 3))
    for length in (*range(300), 1499, 1500, 65_535, 65_536):
        piece = data[length % 4 :][:length]
        expected = scapys_checksum(bytes(piece))
        assert (_wire.checksum(piece), _wire.portable_checksum(piece)) == (expected, expected)
