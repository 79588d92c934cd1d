"""`--copy`: sends this installation to the sandbox's Python, or with this Python to its shell."""

import marshal
import os
import shlex
import sys
import zlib
from collections.abc import Generator
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES, SourceFileLoader
from pathlib import Path

from ..messages import PREFIX, Message
from . import bootstrap, elf, interpreter

# Only with -i does Python run a line before its input has ended, and -c needs quotes, which ssh
# would take away. -I and -S keep out the sandbox's own modules and its history file.
PYTHON = ("python3", "-I", "-S", "-B", "-q", "-i")
SHELL = ("sh",)

Transfer = Generator[bytes, Message, None]
"""What to write. Each part after the first answers a `ready` from the other end."""

_PACKAGE = Path(__file__).parents[2]
_NOT_FOR_AGENTS = ("_cli", "_decode", "_demo", "_fleet", "_monitor", "_pytest")
_START = "start.py"

# One command, so that the shell has read all of it before any file follows. Each file is asked
# for, because head may read more than it writes. Most engines mount /dev/shm and a tmpfs noexec.
_RECEIVER = """{
say() { echo '%(prefix)s{"is":"'"$1"'","reason":"'"$2"'"}'; }
fail() { say failure "$1"; exit; }
for tool in chmod head mkdir rm; do
    [ "$(command -v $tool)" ] || fail "its shell finds no $tool"
done
machine=$(uname -sm 2>&-) && [ "$machine" != %(machine)s ] &&
    fail "its architecture is $machine, and this copy is for "%(machine)s
trap '[ -z "$folder" ] || rm -rf "$folder"' EXIT
trap exit HUP INT PIPE TERM
for place in "$TMPDIR" %(places)s ''; do
    folder=${place:+$place/%(name)s}
    [ -n "$folder" ] && mkdir -m 700 "$folder" || continue
    echo >"$folder/trial" && chmod 700 "$folder/trial" && "$folder/trial" && break
    rm -rf "$folder"
done 2>&-
[ -n "$folder" ] || fail %(nowhere)s
set -- %(files)s
while [ $# != 0 ]; do
    say ready
    head -c "$2" >"$folder/$1" || fail "its temporary folder is full; set TMPDIR there to another"
    shift 2
done
chmod 700 "$folder/%(loader)s"
LD_PRELOAD=%(libraries)s" $LD_PRELOAD" "$folder/%(loader)s" --library-path "$folder" \\
    "$folder/%(program)s" -S -B -X utf8 "$folder/%(start)s"
exit
}
"""


def _extensions() -> list[Path]:
    return [path for path in _PACKAGE.glob("_*") if path.name.endswith(_suffix())]


@cache
def _suffix() -> str:
    return next(each for each in EXTENSION_SUFFIXES if (_PACKAGE / f"_native{each}").exists())


def _bootstrap(role: str, folder: str) -> str:
    call = f"main({role!r}, {bootstrap.platform()!r}, {_suffix()!r}, {folder})"
    return Path(bootstrap.__file__).read_text("utf-8") + call


def _own_files() -> dict[str, Path]:
    return {
        path.relative_to(_PACKAGE.parent).as_posix(): path
        for path in (*_extensions(), *_PACKAGE.rglob("*.py"))
        if path.relative_to(_PACKAGE).parts[0] not in _NOT_FOR_AGENTS
    }


def _entry(name: str, path: Path, takes_bytecode: bool) -> tuple[str, bytes]:
    """What this process has imported is likely to be needed, and has been compiled already."""
    module = name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    if takes_bytecode and path.suffix == ".py" and module in sys.modules:
        return f"{name}c", marshal.dumps(SourceFileLoader(module, str(path)).get_code(module))
    return name, elf.trimmed(path.read_bytes())


def _packed(files: dict[str, Path], ready: Message) -> bytes:
    takes_bytecode = ready.get("python") == sys.hexversion
    entries = dict(_entry(name, path, takes_bytecode) for name, path in files.items())
    data = zlib.compress(marshal.dumps(entries, 4), 1)
    return len(data).to_bytes(4) + data


def to_python(role: str) -> Transfer:
    """Sends little, and needs no file system."""
    ready = yield f"exec({_bootstrap(role, 'None')!a}, {{}})\n".encode()
    yield _packed(_own_files(), ready)


def to_shell(role: str) -> Transfer:
    """All libraries are preloaded, so that their folder can go before any probe is sent."""
    start = _bootstrap(role, "os.path.dirname(__file__)").encode()
    files = interpreter.startup_files(*_extensions()) | {_START: start}
    system = os.uname()
    words = {
        "prefix": PREFIX.decode(),
        "machine": shlex.quote(f"{system.sysname} {system.machine}"),
        "places": " ".join(bootstrap.PLACES),
        "nowhere": shlex.quote(bootstrap.NOWHERE),
        "name": f".rawprobe-{os.urandom(8).hex()}",
        "files": " ".join(f"{shlex.quote(name)} {len(data)}" for name, data in files.items()),
        "libraries": shlex.quote(" ".join(name for name in files if name.startswith("lib"))),
        "loader": interpreter.LOADER,
        "program": interpreter.PROGRAM,
        "start": _START,
    }
    for part in ((_RECEIVER % words).encode(), *files.values()):
        ready = yield part
    yield _packed(interpreter.standard_library() | _own_files(), ready)
