"""The manual under pyright. tests/typed has the same for mypy."""

import json
import subprocess
import sys
from pathlib import Path

from lab import programs
from project.pages import ROOT
from typed import examples


def test_the_examples_pass_and_mistakes_do_not(tmp_path):
    settings = {"include": examples.write(tmp_path), "extraPaths": [str(ROOT)]}
    (tmp_path / "pyrightconfig.json").write_text(json.dumps(settings))
    command = [programs.path("pyright"), "--outputjson", "--pythonpath", sys.executable]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    errors = {
        (Path(each["file"]).name, each["range"]["start"]["line"] + 1): each["message"]
        for each in json.loads(done.stdout)["generalDiagnostics"]
        if each["severity"] == "error"
    }
    assert errors.keys() == examples.EXPECTED, "\n".join(map(str, errors.items()))
