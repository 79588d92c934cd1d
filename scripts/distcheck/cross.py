"""Compiles and links for the platforms that cannot be run here. Nothing it makes is shipped."""

import json
import sys
import sysconfig
from pathlib import Path

from commands import CACHE, Failure, run

TARGETS = [
    "aarch64-macos.11.0",
    "x86_64-macos.11.0",
    "aarch64-linux-gnu.2.17",
    "aarch64-linux-musl",
    "x86_64-linux-musl",
]

_STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"]
# Runs setup.py as if on another platform, and prints the extensions that it asks for.
_DESCRIBE = """
import json, runpy, sys, sysconfig
from unittest.mock import Mock

def describe(extensions, **options):
    print(json.dumps(extensions))
    sys.exit()

sysconfig.get_config_vars()
sys.platform, sys.argv = sys.argv[1], ["setup.py", "bdist_wheel"]
sys.modules["setuptools"] = Mock(Extension=lambda name, **options: options)
sys.modules["Cython.Build"] = Mock(cythonize=describe)
runpy.run_path("setup.py")
"""


def compile_for(target: str, _sdist: Path, tree: Path, folder: Path) -> None:
    """Waits for the sdist, since building it left Cython's C in `tree`."""

    def cc(*arguments: str | Path) -> None:
        zig = [sys.executable, "-m", "ziglang", "cc", "-target", target, "-fPIC", "-g0"]
        cache = str(CACHE / "zig")
        caches = {"ZIG_GLOBAL_CACHE_DIR": cache, "ZIG_LOCAL_CACHE_DIR": cache}
        if said := run(*zig, "-fno-sanitize=undefined", *arguments, cwd=tree, **caches):
            raise Failure(f"building for {target} is not free of warnings:\n{said}")

    platform = "darwin" if "macos" in target else "linux"
    must_resolve = ["-Wl,-z,defs"] if platform == "linux" else []
    may_need_python = ["-undefined", "dynamic_lookup"] if platform == "darwin" else []
    folder.mkdir()
    for extension in json.loads(run(sys.executable, "-c", _DESCRIBE, platform, cwd=tree)):
        pyx, *sources = map(Path, extension["sources"])
        includes = [f"-I{each}" for each in extension["include_dirs"]]
        objects = [folder / f"{source.parent.name}-{source.stem}.o" for source in sources]
        for source, made in zip(sources, objects, strict=True):
            if not made.exists():
                cc("-std=c11", "-O2", *_STRICT, *includes, "-c", source, "-o", made)
        # Python's symbols stay open until import, which would hide a missing one of ours.
        cc("-shared", *must_resolve, *objects, "-o", folder / "without_python.so")

        # This machine's Python headers stand in for the target's. The later -O0 saves time.
        cc(
            *extension["extra_compile_args"],
            *(f"-D{name}={value}" for name, value in extension["define_macros"]),
            *includes,
            *("-isystem", sysconfig.get_path("include"), "-O0", "-Wall", "-Werror"),
            *("-shared", *may_need_python, *extension["extra_link_args"]),
            *["build" / pyx.with_suffix(".c"), *objects],
            f"-o{folder / pyx.stem}.so",
        )
