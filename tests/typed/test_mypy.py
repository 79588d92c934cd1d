"""The manual under mypy. tests/programs has the same for pyright."""

import json
import os
import subprocess
import sys

from project.pages import ROOT
from typed import examples


def test_the_examples_pass_and_mistakes_do_not(tmp_path):
    # A page may use one name for several things, and pandas comes without types.
    lenient = ["--allow-redefinition", "--disable-error-code=import-untyped"]
    checks = ["--strict-equality", "--check-untyped-defs", "--follow-imports=silent"]
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "mypy",
            "--output=json",
            *lenient,
            *checks,
            *examples.write(tmp_path),
        ],
        cwd=tmp_path,
        env={**os.environ, "MYPYPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    reported = map(json.loads, done.stdout.splitlines())
    errors = {(each["file"], each["line"]) for each in reported if each["severity"] == "error"}
    assert errors == examples.EXPECTED, done.stdout + done.stderr
