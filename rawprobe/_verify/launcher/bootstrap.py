"""What `--copy` runs first. It loads rawprobe from standard input, and leaves no file behind.

Its text is sent, so it imports nothing of rawprobe's. Old Pythons must get as far as the message
that they are too old, so it has no newer syntax, and imports late what they may lack.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class Unsuitable(Exception):
    """Completes the sentence "... could not do its part"."""


def platform() -> "tuple[str, str, str]":
    try:
        library = "glibc" if os.confstr("CS_GNU_LIBC_VERSION") else "musl"
    except (ValueError, OSError):
        library = "musl" if sys.platform == "linux" else "its own"
    return sys.platform, os.uname()[4] + " (32-bit)" * (sys.maxsize < 1 << 32), library


def _say(members: str) -> None:
    os.write(1, ("rawprobe-agent {" + members + "}\n").encode())


def _refuse_another_platform(wanted: "tuple[str, str, str]", suffix: str) -> None:
    from importlib.machinery import EXTENSION_SUFFIXES

    if sys.version_info < (3, 11):  # noqa: UP036
        raise Unsuitable("its python3 is " + sys.version.split()[0] + ", and rawprobe needs 3.11")
    remedy = ". Install rawprobe there, and do not copy it"
    for position, what in enumerate(("system", "architecture", "C library")):
        here, ours = platform()[position], wanted[position]
        if here != ours:
            raise Unsuitable(
                "its " + what + " is " + here + ", and this copy is for " + ours + remedy
            )
    if suffix not in EXTENSION_SUFFIXES:
        raise Unsuitable("its python3 loads no " + suffix + " extension" + remedy)


def _receive_files() -> "dict[str, bytes]":
    import binascii
    import json
    import zlib

    _say('"is":"ready"')
    index, _, contents = zlib.decompress(binascii.a2b_base64(_line())).partition(b"\n")
    files, start = {}, 0
    for name, size in json.loads(index):
        files[name], start = contents[start : start + size], start + size
    return files


def _line() -> bytes:
    chunks = [b""]
    while not chunks[-1].endswith(b"\n"):
        chunks.append(os.read(0, 1 << 20))
        if not chunks[-1]:
            os._exit(3)
    return b"".join(chunks)


def _places() -> "Iterator[str | None]":
    """None is a file in memory."""
    if hasattr(os, "memfd_create"):
        yield None
    yield from filter(None, (os.environ.get("TMPDIR"), "/tmp", "/dev/shm", "/var/tmp", "."))


def _load_extension(name: str, code: bytes, folder: "str | None") -> "ModuleType":
    from importlib.machinery import ExtensionFileLoader, ModuleSpec

    if sys.platform == "linux" and folder is None:
        # It stays open, since the loader knows a library by its path.
        descriptor = os.memfd_create(name)
        path = "/proc/self/fd/" + str(descriptor)
    else:
        path = os.path.join(
            os.path.abspath(folder or "."), name + "-" + os.urandom(8).hex() + ".so"
        )
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o700)
    try:
        with open(descriptor, "wb", closefd=bool(folder)) as file:
            file.write(code)
        loader = ExtensionFileLoader(name, path)
        return loader.create_module(ModuleSpec(name, loader, origin=path))
    finally:
        if folder:
            os.unlink(path)


class _Importer:
    def __init__(self, files: "dict[str, bytes]", suffix: str) -> None:
        self._files, self._suffix = files, suffix

    def find_spec(self, name: str, *_: object) -> "ModuleSpec | None":
        from importlib.machinery import ModuleSpec

        for ending in ("/__init__.py", ".py", self._suffix):
            path = name.replace(".", "/") + ending
            if path in self._files:
                return ModuleSpec(name, self, origin=path, is_package="/" in ending)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: "ModuleSpec") -> "ModuleType | None":
        if str(spec.origin).endswith(".py"):
            return None
        problem = ""
        for folder in _places():
            try:
                return _load_extension(spec.name, self._files[str(spec.origin)], folder)
            except (OSError, ImportError) as error:
                problem = str(error)
                if "GLIBC_" in problem:
                    raise Unsuitable("its glibc is too old for this copy: " + problem) from None
        raise Unsuitable(
            "it has nowhere to load code from, neither in memory nor in a temporary folder ("
            + problem
            + "). Set TMPDIR there to a folder that is writable and not noexec"
        )

    def exec_module(self, module: "ModuleType") -> None:
        from importlib.machinery import ExtensionFileLoader

        path = str(module.__spec__ and module.__spec__.origin)
        if path.endswith(".py"):
            exec(compile(self._files[path], path, "exec"), vars(module))
        else:
            ExtensionFileLoader(module.__name__, path).exec_module(module)


def _load(wanted: "tuple[str, str, str]", suffix: str) -> "ModuleType":
    from importlib import import_module

    _refuse_another_platform(wanted, suffix)
    try:
        sys.meta_path.insert(0, _Importer(_receive_files(), suffix))
        return import_module("rawprobe._verify.agents")
    except ImportError as error:
        raise Unsuitable("its python3 lacks part of the standard library: " + str(error)) from None


def main(role: str, wanted: "tuple[str, str, str]", suffix: str) -> None:
    """Never returns, as Python would read what follows as more code."""
    try:
        agents = _load(wanted, suffix)
        (agents.serve_as_witness if role == "--as-witness" else agents.serve_in_sandbox)()
    except Unsuitable as error:
        plain = (c if " " <= c <= "~" and c not in '"\\' else "?" for c in str(error))
        _say('"is":"failure","reason":"' + "".join(plain) + '"')
    except BaseException:
        sys.excepthook(*sys.exc_info())
        sys.stderr.flush()
        os._exit(3)
    os._exit(0)
