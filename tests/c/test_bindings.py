"""The compiled single calls under the sanitizers, with each Python object in a block of its own."""

import shutil
import sys
from pathlib import Path

from c.toolchain import GCC, HERE, LINUX_PLATFORM, PORTABLE, SOURCES, Toolchain
from platforms.builds import binding, sanitizer_runtime

import rawprobe


def test_no_order_of_ends_touches_freed_memory(lab, tmp_path):
    shared = Toolchain("gcc", (*GCC.flags, "-O0", "-fPIC"))
    sources = [*PORTABLE, *SOURCES.glob("hub/*.c"), *LINUX_PLATFORM]
    module = shared.program("_native.so", sources, "-shared", binding(tmp_path, *shared.flags))
    package = tmp_path / "rawprobe"
    shutil.copytree(Path(rawprobe.__file__).parent, package, ignore=shutil.ignore_patterns("*.so"))
    shutil.copy(module, package)
    alone = lab.host("alone")
    alone.chain("input", "ip daddr 127.0.0.9 drop")
    environment = {
        "LD_PRELOAD": sanitizer_runtime(),
        "ASAN_OPTIONS": "detect_leaks=0",
        "PYTHONMALLOC": "malloc",
        "PYTHONPATH": str(tmp_path),
    }
    done = alone.run([sys.executable, "-SP", HERE / "single_calls.py"], env=environment)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == f"{package / module.name}\n"
