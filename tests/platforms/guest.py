"""A Python process that runs rawprobe as if on another kernel, and evaluates what a test sends."""

import ctypes
import gc
import importlib.util
import json
import os
import socket
import subprocess
import sys
import traceback

_CLONE_NEWNET = 0x40000000


class Guest:
    """`library` has the shim's variables. With `is_engine` it also replaces `rawprobe._native`."""

    def __init__(self, library, *, preload, is_engine):
        self._process = subprocess.Popen(
            [sys.executable, __file__, library, "engine" if is_engine else ""],
            env=os.environ | {"LD_PRELOAD": str(preload), "ASAN_OPTIONS": "detect_leaks=0"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def evaluate(self, host, expression, before="", **shim):
        """Its value on that host, through JSON. Each keyword sets a `shim_` variable meanwhile."""
        print(json.dumps([host.namespace_path, before, expression, shim]), file=self._process.stdin)
        self._process.stdin.flush()
        line = self._process.stdout.readline()
        assert line, "the guest crashed; its report is on standard error"
        failure, value = json.loads(line)
        assert not failure, failure
        return value

    def close(self):
        with self._process:
            self._process.kill()


def _load_engine(path):
    import rawprobe

    socket.AF_PACKET = socket.AF_UNSPEC  # macOS has no packet sockets
    spec = importlib.util.spec_from_file_location("rawprobe._native", path)
    sys.modules[spec.name] = rawprobe._native = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(rawprobe._native)


def _enter(namespace):
    with open(namespace) as file:
        assert ctypes.CDLL(None).setns(file.fileno(), _CLONE_NEWNET) == 0


def _serve(path, is_engine):
    if is_engine:
        _load_engine(path)
    import rawprobe

    library = ctypes.CDLL(path)

    def variable(name):
        return ctypes.c_int.in_dll(library, f"shim_{name}")

    def held():
        """Descriptors and blocks of memory."""
        gc.collect()
        return len(os.listdir("/proc/self/fd")), variable("blocks").value

    for line in sys.stdin:
        namespace, before, expression, settings = json.loads(line)
        usual = {name: variable(name).value for name in settings}
        try:
            _enter(namespace)
            for name, value in settings.items():
                variable(name).value = value
            names = {"rawprobe": rawprobe, "variable": variable, "held": held}
            exec(before, names)
            answer = json.dumps([None, eval(expression, names)], default=lambda it: it.to_dict())
        except Exception:
            answer = json.dumps([traceback.format_exc(), None])
        for name, value in usual.items():
            variable(name).value = value
        print(answer, flush=True)


if __name__ == "__main__":
    # This folder's modules must not hide the standard library's.
    del sys.path[0]
    _serve(*sys.argv[1:])
