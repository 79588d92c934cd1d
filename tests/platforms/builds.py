"""Builds the engine on the macOS platform layer, and the shims that stand in for other kernels."""

import functools
import re
import sys
import sysconfig
from pathlib import Path

from c.toolchain import GCC, PORTABLE, SOURCES, Toolchain, run

SHIMS = Path(__file__).parent / "shims"
DARWIN_PLATFORM = sorted([*SOURCES.glob("platform/*.c"), *SOURCES.glob("platform/darwin/*.c")])
_DARWIN_HEADERS = (f"-I{SHIMS / 'include'}", "-include", "darwin_names.h", "-U_FORTIFY_SOURCE")
_AS_DARWIN = Toolchain("gcc", (*GCC.flags, "-O0", "-fPIC", *_DARWIN_HEADERS))


def binding(folder, *flags):
    """Cython's C, from the last build if that is still current."""
    made = SOURCES.parent / "build" / "csrc" / "bindings" / "_native.c"
    edited = max(path.stat().st_mtime for path in SOURCES.glob("bindings/*"))
    if not made.exists() or made.stat().st_mtime < edited:
        made = folder / "_native.c"
        cython = [sys.executable, "-m", "cython", "--module-name=rawprobe._native"]
        run(*cython, "-I", SOURCES / "bindings", SOURCES / "bindings/_native.pyx", "-o", made)
    includes = [f"-I{SOURCES}", f"-I{sysconfig.get_path('include')}"]
    run("gcc", "-fPIC", "-w", *flags, *includes, "-c", made, "-o", folder / "binding.o")
    return folder / "binding.o"


def darwin_program(name, sources, *flags):
    """With the macOS platform layer and its shim, under the sanitizers."""
    shim = sorted(SHIMS.glob("darwin_*.c"))
    text = "".join(path.read_text() for path in shim)
    wrapped = {*re.findall(r"__wrap_(\w+)", text), *re.findall(r"WRAPS\([^,]+, (\w+)", text)}
    wraps = (f"-Wl,--wrap={function}" for function in wrapped)
    return _AS_DARWIN.program(name, [*sources, *DARWIN_PLATFORM, *shim], *wraps, *flags)


def darwin_engine(folder):
    """`rawprobe._native` as macOS would have it."""
    return darwin_program(
        "_native.so", [*PORTABLE, *SOURCES.glob("hub/*.c")], "-shared", binding(folder)
    )


@functools.cache
def gvisor_shim():
    return Toolchain("gcc", ("-fPIC",)).program("gvisor.so", [SHIMS / "gvisor.c"], "-shared")


def sanitizer_runtime():
    return run("gcc", "-print-file-name=libasan.so").strip()
