import json
import os
import sys
from pathlib import Path

import pytest
from c.toolchain import STRICT, run

HERE = Path(__file__).parent
IS_THOROUGH = "RAWPROBE_EVERY_FAULT" in os.environ
# "malloc" is what reaches libc. "objects" adds the small ones that Python would serve from its own
# pools; there are tens of thousands, so only every nth is failed.
FAULTS = ["ENOMEM", "malloc", *(["EMFILE", "EINTR", "EIO", "objects"] if IS_THOROUGH else [])]
OBJECT_STRIDE = 97


@pytest.fixture(scope="session")
def saboteur(tmp_path_factory):
    library = tmp_path_factory.mktemp("faults") / "saboteur.so"
    run("gcc", *STRICT, "-O2", "-shared", "-fPIC", HERE / "saboteur.c", "-o", library)
    return library


@pytest.fixture(params=FAULTS)
def in_turn(request, saboteur):
    """Gives the trials in which something failed, and one in which nothing did.

    None of them crashed, hung or left a descriptor open.
    """

    def trials(host, expression, env=None, malloc_stride=1):
        env, fault, stride = {"LD_PRELOAD": str(saboteur), **(env or {})}, request.param, 1
        if fault == "malloc" and not IS_THOROUGH:
            stride = malloc_stride
        if fault == "objects":
            env["PYTHONMALLOC"], fault, stride = "malloc", "malloc", OBJECT_STRIDE
        command = [sys.executable, "-P", HERE / "trials.py", expression, fault, stride]
        done = host.run(command, env=env, timeout=900)
        assert done.returncode == 0, done.stderr
        every = [json.loads(line) for line in done.stdout.splitlines()]
        assert [trial for trial in every if "killed" in trial or trial["leaked"]] == [], done.stderr
        faulty = [trial for trial in every if trial["victim"]]
        assert 0 < len(faulty) < len(every), done.stderr
        assert "Traceback" not in done.stderr
        return faulty, next(trial for trial in every if not trial["victim"])

    return trials
