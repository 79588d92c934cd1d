"""The folders that every step shares, and how a step runs a command."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
DIST = CHECKOUT / "dist"
# Downloads and zig's C libraries, kept between runs until `make clean`.
CACHE = CHECKOUT / "build" / "distcheck"


class Failure(Exception):
    pass


def run(*command: str | Path, cwd: Path = CHECKOUT, **variables: str) -> str:
    """Returns what it printed on both streams. The checkout is never on its import path."""
    words = list(map(str, command))
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    path = os.pathsep.join(
        [str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin:/sbin"]
    )
    done = subprocess.run(
        words,
        cwd=cwd,
        env={**inherited, "PATH": path, **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=1200,
    )
    if done.returncode != 0:
        raise Failure(f"`{shlex.join(words)}` exited {done.returncode}:\n{done.stdout[-20_000:]}")
    return done.stdout


def pip_install(python: Path, *arguments: str | Path) -> None:
    run("pip", "--python", python, "install", "--disable-pip-version-check", *arguments)


def new_environment(python: Path, folder: Path) -> Path:
    """An empty virtual environment. Returns its interpreter."""
    run(python, "-m", "venv", "--without-pip", folder)
    return folder / "bin" / "python"
