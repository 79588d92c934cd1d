"""`--copy`: this installation, as two lines of input for a bare Python."""

import base64
import json
import zlib
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from . import bootstrap

# Only with -i does Python run a line before its input has ended, and -c needs quotes, which ssh
# would take away. -I and -S keep out the sandbox's own modules and its history file.
COMMAND = ("python3", "-I", "-S", "-B", "-q", "-i")

_PACKAGE = Path(__file__).parents[2]
_EXTENSIONS = ("_native", "_batch", "_wire", "_witness")
_NOT_FOR_AGENTS = ("_cli", "_decode", "_demo", "_fleet", "_monitor", "_pytest")


def _extension(name: str) -> Path:
    paths = (_PACKAGE / f"{name}{suffix}" for suffix in EXTENSION_SUFFIXES)
    return next(path for path in paths if path.exists())


def first_line(role: str) -> bytes:
    suffix = _extension(_EXTENSIONS[0]).name.removeprefix(_EXTENSIONS[0])
    call = f"main({role!r}, {bootstrap.platform()!r}, {suffix!r})"
    return f"exec({Path(bootstrap.__file__).read_text('utf-8') + call!a}, {{}})\n".encode()


@cache
def installation() -> bytes:
    """An index of the files and their sizes, then their contents."""
    paths = [*map(_extension, _EXTENSIONS), *sorted(_PACKAGE.rglob("*.py"))]
    files = {
        path.relative_to(_PACKAGE.parent).as_posix(): path.read_bytes()
        for path in paths
        if path.relative_to(_PACKAGE).parts[0] not in _NOT_FOR_AGENTS
    }
    index = json.dumps([[name, len(data)] for name, data in files.items()]).encode()
    return base64.b64encode(zlib.compress(b"".join([index, b"\n", *files.values()]), 1)) + b"\n"
