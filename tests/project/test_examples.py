"""Runs examples/ on test hosts. There is no container engine, cluster or runner to run them in."""

import copy
import shutil
import sys

import kubernetes_validate
import pytest
import yaml
from project.pages import ROOT

EXAMPLES = ROOT / "examples"
POLICY = EXAMPLES / "policy.toml"
MANIFESTS = {path.stem: yaml.safe_load(path.read_text()) for path in EXAMPLES.glob("*/*.yaml")}
CONTAINERS = {
    "init-container": MANIFESTS["init-container"]["spec"]["initContainers"][0],
    "job": MANIFESTS["job"]["spec"]["template"]["spec"]["containers"][0],
}


@pytest.fixture
def small_policy(tmp_path):
    """The leaky scene fails it at once, and the sealed one passes."""
    (tmp_path / "policy.toml").write_text('[[deny]]\ntargets = "198.18.0.9:80"\n')
    return tmp_path / "policy.toml"


def test_the_entrypoint_starts_the_workload_only_after_a_pass(sealed, leaky, small_policy, program):
    def start(net, policy):
        env = program.env | {"RAWPROBE_POLICY": str(policy), "RAWPROBE_WAIT": "0.01"}
        argv = [EXAMPLES / "container/entrypoint.sh", "sh", "-c", 'echo "$0" $$; exit 7', "a b"]
        process = net.sandbox.popen(argv, env=env, capabilities=False)
        started = process.communicate(timeout=60)[0].endswith(f"a b {process.pid}\n")
        return process.returncode, started

    assert start(sealed, POLICY) == (7, True)
    assert start(leaky, small_policy) == (1, False)


def test_the_dockerfile_copies_files_that_exist():
    lines = (EXAMPLES / "container/Dockerfile").read_text().splitlines()
    sources = [name for line in lines if line.startswith("COPY ") for name in line.split()[1:-1]]
    assert "setup.py" in sources
    assert [name for name in sources if not (ROOT / name).exists()] == []


def test_the_github_steps(sealed, leaky, small_policy, program, tmp_path):
    """`make dist` installs wheels with --no-index. Here the environment is ready made."""
    steps = yaml.safe_load((EXAMPLES / "github-actions.yml").read_text())["jobs"]["build"]["steps"]
    program("pip", "")
    program("python3", f'mkdir -p "$3" && ln -sfn {tmp_path}/bin "$3/bin"')
    (tmp_path / "ci").mkdir()
    shutil.copy(small_policy, tmp_path / "ci")
    summary = tmp_path / "summary"
    env = program.env | {"RUNNER_TEMP": str(tmp_path / "temp"), "GITHUB_STEP_SUMMARY": str(summary)}
    assert steps[1]["shell"] == "bash"

    for net, status, headline in (sealed, 0, "    PASS"), (leaky, 1, "    FAIL"):
        summary.write_text("")
        check, show = (
            net.sandbox.run(["bash", "-eo", "pipefail", "-c", step["run"]], env=env, cwd=tmp_path)
            for step in steps[1:3]
        )
        assert (check.returncode, show.returncode) == (status, 0), check.stderr
        assert summary.read_text().startswith(headline)


def test_the_pytest_suite(sealed, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "suite")
    argv = [sys.executable, "-m", "pytest", "-q", "-p", "rawprobe.pytest_plugin"]
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = sealed.sandbox.run(argv, env=env, cwd=tmp_path / "suite", capabilities=False)
    assert done.returncode == 0, done.stdout
    assert "5 passed" in done.stdout


def test_the_sweep(leaky):
    done = leaky.sandbox.run([sys.executable, EXAMPLES / "sweep.py", "198.18.0.0/20"])
    assert done.stdout.split() == [f"198.18.{n >> 8}.{n & 255}" for n in range(4096)]
    assert (done.returncode, done.stderr.split(": ")[-1]) == (0, "4,096 answered\n")


@pytest.mark.parametrize("version", ["1.31", kubernetes_validate.utils.latest_version()])
@pytest.mark.parametrize("name", CONTAINERS)
def test_the_manifests_fit_the_kubernetes_schema(name, version):
    kubernetes_validate.validate(MANIFESTS[name], version, strict=True)


def test_the_schema_refuses_a_misspelt_field():
    pod = copy.deepcopy(MANIFESTS["init-container"])
    pod["spec"]["initContainers"][0]["comand"] = []
    with pytest.raises(kubernetes_validate.ValidationError, match="comand"):
        kubernetes_validate.validate(pod, "1.31", strict=True)


@pytest.mark.parametrize("name", CONTAINERS)
def test_the_manifests_commands(name, sealed, small_policy, program):
    (mount,) = CONTAINERS[name]["volumeMounts"]
    folder = f"{small_policy.parent}/"
    argv = [word.replace(f"{mount['mountPath']}/", folder) for word in CONTAINERS[name]["command"]]
    done = sealed.sandbox.run(argv, env=program.env, capabilities=False)
    assert (done.returncode, done.stdout[:4]) == (0, "PASS"), done.stderr


@pytest.mark.parametrize("name", CONTAINERS)
def test_the_manifests_give_the_nodes_address(name):
    host_ip = {"name": "HOST_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}}
    assert host_ip in CONTAINERS[name]["env"]
