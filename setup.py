import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

seam = Path(f"csrc/sys_{sys.platform}.c")
if not seam.exists():
    sys.exit(f"rawprobe runs on Linux only; this is {sys.platform}")

# Free-threaded builds have no stable ABI.
abi3 = not sysconfig.get_config_var("Py_GIL_DISABLED")
portable = [path for path in sorted(Path("csrc").glob("*.c")) if not path.match("sys_*")]
# Each module is loaded only by the commands that need it.
sources = {
    "_native": [*portable, seam],
    "_wire": [path for path in portable if path.name.startswith(("wire", "checksum"))],
    "_batch": [seam],
}

extensions = [
    Extension(
        f"rawprobe.{name}",
        sources=[f"csrc/{name}.pyx", *map(str, paths)],
        depends=sorted(map(str, Path("csrc").glob("*.h"))),
        include_dirs=["csrc"],
        define_macros=[("Py_LIMITED_API", "0x030B0000")] if abi3 else [],
        extra_compile_args=["-std=c11", "-O2", "-fvisibility=hidden"],
        py_limited_api=abi3,
    )
    for name, paths in sources.items()
    if Path(f"csrc/{name}.pyx").exists()
]

setup(
    ext_modules=cythonize(extensions, build_dir="build", include_path=["csrc"]),
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if abi3 else {},
)
