"""Builds and runs the libFuzzer targets, under ASan and UBSan."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from c.toolchain import (
    COUNTED_MEMORY,
    LINUX_PLATFORM,
    PORTABLE,
    SANITIZED,
    SIMULATED,
    SOURCES,
    WIRE,
    Toolchain,
)

HERE = Path(__file__).parent
DARWIN_HEADERS = f"-idirafter{HERE.parent / 'platforms/shims/include'}"
CLANG = Toolchain("clang-14", (*SANITIZED, "-fsanitize=fuzzer-no-link", DARWIN_HEADERS))


class Target(NamedTuple):
    sources: list[Path]
    link_flags: list[str]
    longest_input: int


TARGETS = {
    "parse": Target(WIRE, [], 1500),
    "match": Target(SIMULATED, [COUNTED_MEMORY], 512),
    "control": Target([*LINUX_PLATFORM, *PORTABLE], ["-Wl,--wrap=syscall,--wrap=recvmsg"], 300),
    "unwrap": Target([SOURCES / "engine/protocol/ip_packet.c", *WIRE], [], 200),
    "darwin": Target([SOURCES / "platform/darwin/decode.c", *WIRE], [], 400),
    "tally": Target([SOURCES / "witness/tally.c", *WIRE], [], 200),
    "link": Target([SOURCES / "witness/link.c", SOURCES / "witness/tally.c", *WIRE], [], 200),
}


class Outcome(NamedTuple):
    executions: int
    edges: int
    finding: str | None


def fuzz(name: str, directory: Path, *options: str) -> Outcome:
    """The corpus grows in `directory`, and an input that fails is left beside it."""
    target = TARGETS[name]
    sources = [HERE / f"{name}_fuzz.c", *target.sources]
    program = CLANG.program(name, sources, "-fsanitize=fuzzer", *target.link_flags)
    corpus = directory / name
    corpus.mkdir(parents=True, exist_ok=True)
    limits = [f"-max_len={target.longest_input}", "-timeout=20", "-print_final_stats=1"]
    command = [program, corpus, f"-artifact_prefix={corpus}-", *limits, *options]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    executions = re.findall(r"number_of_executed_units: (\d+)", done.stderr)
    edges = re.findall(r" cov: (\d+)", done.stderr)
    return Outcome(
        int(executions[-1]) if executions else 0,
        int(edges[-1]) if edges else 0,
        done.stderr[-5000:] if done.returncode else None,
    )
