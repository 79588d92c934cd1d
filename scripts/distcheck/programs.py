"""Finds the programs that PyPI does not have: on PATH, or else on conda-forge."""

import shutil
import threading
from pathlib import Path

from commands import CACHE, Failure, run

# Two runs of micromamba cannot share its cache.
_FETCHING = threading.Lock()


def _on_path(name: str) -> Path | None:
    if not (found := shutil.which(name)):
        return None
    try:
        run(found, "--version")
    except Failure:  # pyenv has a shim for each version, whether or not it is selected.
        return None
    return Path(found)


def obtain(name: str, package: str | None = None) -> Path:
    if found := _on_path(name):
        return found
    fetched = CACHE / name / "bin" / name
    if not fetched.exists():
        if not shutil.which("micromamba"):
            raise Failure(f"put {name} on PATH, or micromamba, to fetch it from conda-forge")
        where: list[str | Path] = ["-r", CACHE / "micromamba", "-p", CACHE / name]
        channel = ["--override-channels", "--channel", "conda-forge"]
        with _FETCHING:
            run("micromamba", "create", "--yes", "--no-pyc", *where, *channel, package or name)
    return fetched


def python(version: str) -> Path:
    build = f"*_cp{version.replace('.', '')}" if version not in ("3.11", "3.12") else "*_cpython"
    return obtain(f"python{version}", f"python={version.removesuffix('t')}.*={build}")
