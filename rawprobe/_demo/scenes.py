"""A scene is a place, some commands run in it, and the exit status that each should give."""

import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from .._policy.client_files import IGNORE_FILES

_PACKAGE_PARENT = Path(__file__).parents[2]
_MAX_SECONDS = 180


class Step(NamedTuple):
    command: str
    output: str
    status: int
    is_right: bool
    lesson: str


class Scene(NamedTuple):
    title: str
    steps: list[Step]


def _run_module(module: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    """Runs part of this very copy of rawprobe, which never learns of the machine's proxies."""
    inherited = {k: v for k, v in os.environ.items() if not k.lower().endswith("proxy")}
    inherited[IGNORE_FILES] = "1"
    return subprocess.run(
        [sys.executable, "-m", module, *arguments],
        cwd=_PACKAGE_PARENT,
        env={**inherited, "PYTHONIOENCODING": "utf-8"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=_MAX_SECONDS,
    )


def run_step(command: str, expected: int, lesson: str, launcher: Sequence[str] = ()) -> Step:
    """The launcher's words follow the command."""
    done = _run_module(*shlex.split(command), *launcher)
    is_right = done.returncode == expected
    output = done.stdout if is_right else done.stdout + done.stderr
    return Step(command, output, done.returncode, is_right, lesson)
