"""What the build and the workflows promise, where no build is needed to see it."""

import re
import subprocess
import sys

import pytest
import yaml
from project.pages import ROOT

WORKFLOWS = [*sorted(ROOT.glob(".github/workflows/*.yml")), ROOT / "examples/github-actions.yml"]


@pytest.mark.parametrize("platform", ["win32", "cygwin"])
def test_on_windows_the_build_stops_with_a_plain_message(platform):
    script = f"import runpy, sys; sys.platform = {platform!r}; runpy.run_path('setup.py')"
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    (message,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert message.startswith(f"rawprobe runs on Linux and macOS only, and this is {platform}.")
    assert "WSL 2" in message


@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: path.name)
def test_actions_are_pinned_and_only_publishing_has_a_permission(path):
    workflow = yaml.safe_load(path.read_text())
    assert workflow["permissions"] == {"contents": "read"}
    for name, job in workflow["jobs"].items():
        assert job.get("permissions") == ({"id-token": "write"} if name == "publish" else None)
        for step in job.get("steps", []):
            if "uses" in step:
                assert re.fullmatch(r"[\w/-]+@[0-9a-f]{40}", step["uses"])
            if step.get("uses", "").startswith("actions/checkout@"):
                assert step["with"]["persist-credentials"] is False
