"""This Python as files that run in another Linux image, whatever its C library."""

import io
import os
import re
import subprocess
import sys
import sysconfig
import zipfile
from collections.abc import Iterator
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from . import elf

LOADER, PROGRAM = "loader", "python"

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
# Large, or in need of large libraries, and of no use to an agent.
_LEFT_OUT = re.compile(
    r"_?(?:test.*|xx.*|ctypes_test|idlelib|tkinter|turtle.*|lib2to3|distutils|ensurepip|venv"
    r"|pydoc.*|doctest|unittest|asyncio|multiprocessing|pyrepl|pydecimal|decimal|sqlite3|g?dbm"
    r"|curses.*|readline|nis|crypt|uuid|bz2|lzma|zstd|codecs_..|xml.*|pyexpat|elementtree)"
    r"|site-packages|dist-packages|lib-dynload|config-.*|__pycache__"
)
# Before glibc 2.34, getaddrinfo finds no name without these.
_NAME_SERVICES = ("libnss_files.so.2", "libnss_dns.so.2")
# In the bootstrap's own words, since from 3.14 a `from` there loads `warnings`.
_LIST_FIRST_MODULES = """
import encodings.utf_8, os, sys, zlib
from importlib.machinery import PathFinder
for module in list(sys.modules.values()):
    if module.__spec__ and module.__spec__.has_location:
        print(module.__spec__.origin)
"""


class Unsendable(Exception):
    """Completes the sentence "This Python cannot be sent, since ..."."""


def _is_wanted(name: str) -> bool:
    return not _LEFT_OUT.fullmatch(name.partition(".")[0])


def _sources(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.suffix == ".py" and _is_wanted(path.name):
            yield path
        elif path.is_dir() and _is_wanted(path.name):
            yield from _sources(path)


def _extensions() -> list[Path]:
    folders = (Path(entry) for entry in sys.path if entry.endswith("lib-dynload"))
    paths = (path for folder in folders for path in folder.glob(f"*{EXTENSION_SUFFIXES[0]}"))
    return [path for path in paths if _is_wanted(path.name)]


def standard_library() -> dict[str, Path]:
    """By the path that each has below a folder of `sys.path`."""
    sources = _sources(_STANDARD_LIBRARY)
    files = {path.relative_to(_STANDARD_LIBRARY).as_posix(): path for path in sources}
    return files | {path.name: path for path in _extensions()}


def _output_of(*command: str | bytes | Path, **variables: str) -> str:
    done = subprocess.run(
        command, env=os.environ | variables, stdin=subprocess.DEVNULL, capture_output=True
    )
    return os.fsdecode(done.stdout)


def _libraries(loader: bytes, program: Path, extensions: list[Path]) -> dict[str, Path]:
    """By the name that each is asked for. The loader knows best where they are."""
    listing = _output_of(loader, "--list", program, LD_PRELOAD=" ".join(_NAME_SERVICES))
    listing += "".join(_output_of(loader, "--list", path) for path in extensions)
    found = re.findall(r"(?m)^\t([^/\s]+) => (/.*) \(0x\w+\)$", listing)
    # musl's loader is its C library too.
    return {name: Path(path) for name, path in found if not os.path.samefile(path, loader)}


@cache
def startup_files(*own_extensions: Path) -> dict[str, bytes]:
    """What it takes to start, in one flat folder. The other modules can be loaded from memory."""
    program = Path(sys.executable).resolve()
    loader = elf.loader_of(program.read_bytes()) if sys.platform == "linux" else None
    if not loader:
        raise Unsendable("it is not a dynamically linked Linux program")
    paths = {LOADER: Path(os.fsdecode(loader)), PROGRAM: program}
    paths |= _libraries(loader, program, [*_extensions(), *own_extensions])
    with zipfile.ZipFile(modules := io.BytesIO(), "w", strict_timestamps=False) as archive:
        first = _output_of(sys.executable, "-I", "-S", "-c", _LIST_FIRST_MODULES)
        for path in map(Path, first.splitlines()):
            if path.suffix == ".py":
                archive.write(path, path.relative_to(_STANDARD_LIBRARY))
            else:
                paths[path.name] = path
    files = {name: elf.trimmed(path.read_bytes()) for name, path in paths.items()}
    # With a ._pth file, Python looks nowhere else, and reads none of its variables.
    return files | {"first.zip": modules.getvalue(), f"{PROGRAM}._pth": b"first.zip\n.\n"}
