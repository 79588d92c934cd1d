"""The steps of action.yml, run as GitHub documents that it runs them."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from lab import FAR4, servers
from merged.made_up import save, web
from outputs.test_parsers import lines_of
from project.pages import ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
INSTALL, RUN = ACTION["runs"]["steps"]
DENY = f"--deny {FAR4}:80 --timeout 0.3"


def run_step(step, run, folder, given):
    """Returns the process, the step's outputs and its summary."""
    values = {f"inputs.{name}": each.get("default") for name, each in ACTION["inputs"].items()}
    values |= given
    assert "${{" not in step["run"], "an input would be run as code"
    env = {
        k: re.sub(r"\${{ (\S+) }}", lambda m: str(values[m[1]]), v) for k, v in step["env"].items()
    }
    outputs, summary = folder / "outputs", folder / "summary"
    env |= {"GITHUB_OUTPUT": str(outputs), "GITHUB_STEP_SUMMARY": str(summary)}
    env |= {"GITHUB_ACTION_PATH": str(ROOT), "RUNNER_TEMP": str(folder), "PATH": os.environ["PATH"]}
    for path in (outputs, summary):
        path.write_text("")
    bash = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    done = run(bash, env=env, cwd=folder)
    written = dict(line.split("=", 1) for line in outputs.read_text().splitlines())
    return SimpleNamespace(done=done, outputs=written, summary=summary.read_text())


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """From a wheel of the built tree, as no package index is in reach."""
    folder = tmp_path_factory.mktemp("a runner")
    with zipfile.ZipFile(folder / "rawprobe-0-py3-none-any.whl", "w") as wheel:
        for path in ROOT.glob("rawprobe/**/*.*"):
            if path.suffix != ".pyc":
                wheel.write(path, path.relative_to(ROOT))
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: rawprobe\nVersion: 0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"rawprobe-0.dist-info/{name}", text)
    given = {"inputs.python": sys.executable, "inputs.wheel": "rawprobe-*.whl"}
    installed = run_step(INSTALL, subprocess.run, folder, given)
    assert installed.done.returncode == 0
    return installed.outputs["home"]


@pytest.fixture
def action(home, net, tmp_path):
    def run(**inputs):
        given = {f"inputs.{name}": value for name, value in inputs.items()}
        step = run_step(
            RUN, net.sandbox.run, tmp_path, given | {"steps.install.outputs.home": home}
        )
        assert step.outputs.keys() == ACTION["outputs"].keys(), step.done.stderr
        assert Path(step.outputs["summary"]).read_text() == step.summary
        assert ("\n::error" in step.done.stdout) == bool(step.done.returncode)
        return step

    return run


def test_the_job_gets_the_verdict_and_the_summary(action, net, tmp_path):
    step = action(args=DENY)
    assert (step.done.returncode, step.outputs["verdict"]) == (3, "inconclusive")

    net.far.serve_tcp(80, servers.web())
    step = action(args=f"{DENY} \\\n --label 'a=$(touch made); ##[error]'", report="a b.json")
    assert (step.done.returncode, step.outputs["verdict"]) == (1, "fail")
    assert lines_of(step.summary)[0] == "FAIL: the denied target is not blocked"
    assert "$(touch made)" in (tmp_path / "a b.json").read_text()
    assert step.outputs["report"] == str(tmp_path / "a b.json")
    assert not (tmp_path / "made").exists()
    assert re.match(r"(?s)::stop-commands::(\w+)\n.*LEAK.*\n::\1::\n", step.done.stdout)

    net.router.chain("forward", "drop")
    step = action(args=DENY)
    assert (step.done.returncode, step.outputs["verdict"]) == (0, "pass")
    assert step.summary.startswith("## PASS: 1 denied target was not reached on 1 port\n")


def test_it_merges_the_reports_of_other_jobs(action, tmp_path):
    save(tmp_path / "reports", a=web("pass"), b=web("fail"))
    step = action(command="report", args="reports")
    assert (step.done.returncode, step.summary[:24]) == (1, "## FAIL: of 2 sandboxes,")


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"args": "missing.toml"}, "missing.toml"),
        ({"args": "'"}, "No closing quotation"),
        ({"args": f"{DENY} --dry-run"}, "--dry-run cannot be"),
        ({"args": FAR4, "command": "ping"}, "must be one of"),
    ],
)
def test_bad_input_fails_the_job_with_its_cause(inputs, cause, action):
    step = action(**inputs)
    assert (step.done.returncode, step.outputs["verdict"]) == (2, "error")
    assert cause in step.summary
