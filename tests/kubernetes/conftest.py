import shutil

import pytest
from kubernetes.manifests import as_list, workload

from rawprobe._cli.main import main
from rawprobe._policy.dialects import read_allow_list


@pytest.fixture
def imported(tmp_path):
    """What the dialect makes of some objects, or of a file's text or bytes."""

    def read(*objects, pod=None):
        content = as_list(objects) if isinstance(objects[0], dict) else objects[0]
        path = tmp_path / "policies"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_allow_list(f"kubernetes:{path}" + (f"#{pod}" if pod else ""))

    return read


@pytest.fixture
def fleet(tmp_path, monkeypatch, capsys):
    """With a kubectl that lists `objects`, and otherwise refuses. It runs `first` first."""

    def run(*arguments, objects=(), refusal="refused", first=""):
        (tmp_path / "objects").write_text(as_list(objects or [workload("Deployment", "a/web")]))
        script = f'[ "$1" = get ] && exec {shutil.which("cat", path="/bin")} {tmp_path}/objects'
        (tmp_path / "kubectl").write_text(
            f"#!/bin/sh\n{first}\n{script}\necho {refusal} >&2; exit 1\n"
        )
        (tmp_path / "kubectl").chmod(0o755)
        status = main(["fleet", "--image", "registry.example/rawprobe", *arguments])
        return status, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    return run
