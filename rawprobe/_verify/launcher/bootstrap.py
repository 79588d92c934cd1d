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

# Engines leave /dev writable in a read-only container.
PLACES = ("/tmp", "/dev/shm", "/var/tmp", "/run", ".", "/dev")
NOWHERE = (
    "it has nowhere to load code from. Set TMPDIR there to a folder that is writable and not noexec"
)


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
    for position, what in enumerate(("system", "architecture", "C library")):
        here, ours = platform()[position], wanted[position]
        if here != ours:
            raise Unsuitable("its " + what + " is " + here + ", and this copy is for " + ours)
    if suffix not in EXTENSION_SUFFIXES:
        raise Unsuitable("its python3 loads no " + suffix + " extension")


def _remove(folder: str) -> None:
    for name in os.listdir(folder):
        os.unlink(os.path.join(folder, name))
    os.rmdir(folder)
    sys.path.clear()
    sys.path_importer_cache.clear()


def _read(size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        chunk = os.read(0, min(size - len(data), 1 << 20))
        if not chunk:
            os._exit(3)
        data += chunk
    return data


def _receive_files(folder: "str | None") -> "dict[str, bytes]":
    import marshal
    import zlib

    if folder:
        _remove(folder)
    _say('"is":"ready","python":' + str(sys.hexversion))
    files = marshal.loads(zlib.decompress(_read(int.from_bytes(_read(4)))))
    return dict(files)


def _places() -> "Iterator[str | None]":
    """None is a file in memory."""
    if hasattr(os, "memfd_create"):
        yield None
    yield from filter(None, (os.environ.get("TMPDIR"), *PLACES))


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
    def __init__(self, files: "dict[str, bytes]") -> None:
        self._files = files

    def find_spec(self, name: str, *_: object) -> "ModuleSpec | None":
        from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec

        for ending in ("/__init__.pyc", "/__init__.py", ".pyc", ".py", *EXTENSION_SUFFIXES):
            path = name.replace(".", "/") + ending
            if path in self._files:
                return ModuleSpec(name, self, origin=path, is_package="/" in ending)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: "ModuleSpec") -> "ModuleType | None":
        if str(spec.origin).endswith((".py", ".pyc")):
            return None
        problem = ""
        for folder in _places():
            try:
                return _load_extension(spec.name, self._files[str(spec.origin)], folder)
            except (OSError, ImportError) as error:
                problem = str(error)
                if "GLIBC_" in problem:
                    raise Unsuitable("its glibc is too old for this copy: " + problem) from None
        raise Unsuitable(NOWHERE + " (" + problem + ")")

    def exec_module(self, module: "ModuleType") -> None:
        import marshal
        from importlib.machinery import ExtensionFileLoader

        path = str(module.__spec__ and module.__spec__.origin)
        if path.endswith(".py"):
            exec(compile(self._files[path], path, "exec"), vars(module))
        elif path.endswith(".pyc"):
            exec(marshal.loads(self._files[path]), vars(module))
        else:
            ExtensionFileLoader(module.__name__, path).exec_module(module)


def _load(wanted: "tuple[str, str, str]", suffix: str, folder: "str | None") -> "ModuleType":
    from importlib import import_module
    from importlib.machinery import PathFinder

    _refuse_another_platform(wanted, suffix)
    try:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Importer(_receive_files(folder)))
        if not folder:
            # Found lacking later, it would cost the TLS probes. A Python that is sent has it.
            import_module("ssl")
        # Before the greeting, which says that this copy can run.
        import_module("rawprobe._native")
        return import_module("rawprobe._verify.agents")
    except ImportError as error:
        raise Unsuitable("its python3 lacks part of the standard library: " + str(error)) from None


def main(role: str, wanted: "tuple[str, str, str]", suffix: str, folder: "str | None") -> None:
    """Never returns, as Python would read what follows as more code.

    `folder` holds this Python, if that was sent too.
    """
    try:
        agents = _load(wanted, suffix, folder)
        (agents.serve_as_witness if role == "--as-witness" else agents.serve_in_sandbox)()
    except Unsuitable as error:
        plain = (c if " " <= c <= "~" and c not in '"\\' else "?" for c in str(error))
        _say('"is":"failure","reason":"' + "".join(plain) + '"')
    except BaseException:
        sys.excepthook(*sys.exc_info())
        sys.stderr.flush()
        os._exit(3)
    os._exit(0)
