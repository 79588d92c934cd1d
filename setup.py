import sys
import sysconfig
from pathlib import Path

if sys.platform not in ("linux", "darwin"):
    sys.exit(
        f"rawprobe runs on Linux and macOS only, and this is {sys.platform}. "
        "On Windows, install it inside WSL 2 or the Linux container that you want to check."
    )

from Cython.Build import cythonize
from setuptools import Extension, setup

# The modules share sources, of which each uses only a part.
STRIP = {"linux": "-Wl,-s,--gc-sections", "darwin": "-Wl,-S,-x,-dead_strip"}
SLIM = ["-g0", "-ffunction-sections", "-fdata-sections"]
# Free-threaded builds have no stable ABI.
abi3 = not sysconfig.get_config_var("Py_GIL_DISABLED")
# In-place and editable builds keep their symbols, for debuggers and profilers.
stripped = "bdist_wheel" in sys.argv

CSRC = Path("csrc")


def c_files(*folders: str) -> list[str]:
    return sorted(str(path) for folder in folders for path in CSRC.glob(f"{folder}/*.c"))


included = sorted(str(path) for path in CSRC.rglob("*") if path.suffix in {".h", ".pxi"})
platform = c_files("platform", f"platform/{sys.platform}")
# The macOS platform layer reads packet headers.
platform_alone = [*platform, *c_files("wire")] if sys.platform == "darwin" else platform
# Each module is loaded only by the commands that need it.
sources = {
    "_native": [*c_files("engine", "engine/*", "hub", "results", "wire"), *platform],
    "_wire": c_files("wire"),
    "_witness": [*c_files("witness", "wire"), *platform],
    "_batch": platform_alone,
    "_uring": platform_alone,
}

MOSTLY_SYSTEM_CALLS = {"_batch", "_uring"}

extensions = [
    Extension(
        f"rawprobe.{name}",
        sources=[f"csrc/bindings/{name}.pyx", *paths],
        depends=included,
        include_dirs=["csrc"],
        define_macros=[("Py_LIMITED_API", "0x030B0000")] if abi3 else [],
        extra_compile_args=[
            "-std=c11",
            "-Os" if name in MOSTLY_SYSTEM_CALLS else "-O2",
            "-fvisibility=hidden",
            *(SLIM if stripped else ["-g"]),
        ],
        extra_link_args=["-pthread", *([STRIP[sys.platform]] if stripped else [])],
        py_limited_api=abi3,
    )
    for name, paths in sources.items()
]

setup(
    ext_modules=cythonize(extensions, build_dir="build", include_path=["csrc/bindings"]),
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if abi3 else {},
)
