"""What `rawprobe fleet` does before it reaches a cluster. tests/cluster has the rest."""

import json
import tomllib

import pytest
from kubernetes.manifests import as_list, network_policy, pod_spec, to_block, workload
from lab import FAR4

from rawprobe._cli.main import main
from rawprobe._fleet.rows import Row

DENY = ("--deny", FAR4)
POLICY = """
description = "\\"quotes\\", $(VARIABLES), \\u007f, \\U0001F600\\nand lines"
timeout = 2
except = "198.18.0.1"
[[deny]]
name = "b\xfccher"
targets = ["198.18.0.0/30"]
tcp = [22, "8000-8001"]
icmp = true
"""


def template_in(output):
    (job,) = json.loads(output)["items"]
    return job["spec"]["template"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "there is nothing to deny"),
        (["--only", FAR4], "there is nothing to deny"),
        (["--deny", "198.18.0.300"], "198.18.0.300"),
        (["missing.toml"], "missing.toml"),
        ([*DENY, "-A", "-n", "a"], "give -A or -n, not both"),
        ([*DENY, "-n", ""], "not the name of a namespace"),
        ([*DENY, "-l", "app:web"], "not a label selector"),
        ([*DENY, "-l", "app=db"], "no workload has pods with those labels"),
        ([*DENY, "--parallel", "0"], "--parallel must be"),
        ([*DENY, "--start-timeout", "nan"], "--start-timeout must be"),
        ([*DENY, "--wait", "-1"], "wait must be"),
        ([*DENY, "--image", "a b"], "not the name of an image"),
        ([*DENY, "--label", "sandbox=x"], "the same name"),
        ([*DENY, "--from-cluster", "--baseline", "b.json"], "each pod has its own"),
        ([*DENY, "-o", "objects"], "it is a file"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(arguments, message, fleet, tmp_path):
    status, _, error = fleet("-o", "reports", *arguments)
    assert (status, message in error) == (2, True), error
    assert not (tmp_path / "reports").exists()


def test_it_needs_a_folder_and_kubectl(fleet, monkeypatch):
    assert "give -o FOLDER" in fleet(*DENY)[2]
    monkeypatch.setenv("PATH", "")
    assert "kubectl, which is not on PATH" in fleet(*DENY, "--dry-run")[2]


def test_a_policy_too_large_for_a_pod_is_refused(fleet, tmp_path):
    (tmp_path / "big.toml").write_text(f'description = "{"x" * 250_000}"\ninclude = "host"')
    assert "limit of 200 KiB" in fleet("big.toml", "--dry-run")[2]


def test_the_pods_policy_plans_what_check_would(fleet, tmp_path, capsys):
    def planned(*arguments):
        assert main(["check", "--dry-run", "--format=json", *arguments]) == 0
        rules = json.loads(capsys.readouterr().out)["rules"]
        return {(r["kind"], r["name"], *probe.values()) for r in rules for probe in r["probes"]}

    (tmp_path / "policy.toml").write_text(POLICY)
    (tmp_path / "list").write_text("198.18.0.2:22\n")
    arguments = ["policy.toml", *DENY, "--allow", f"{FAR4}:443", "--from", "list:list"]
    arguments += ["--only", "198.18.0.3", "--profile", "cloud-metadata", "--timeout", "3"]
    template = template_in(fleet(*arguments, "--dry-run")[1])
    (tmp_path / "pod.toml").write_text(
        text := template["metadata"]["annotations"]["rawprobe-policy.toml"]
    )
    assert planned("pod.toml") == planned(*arguments) != set()
    assert tomllib.loads(text)["description"] == tomllib.loads(POLICY)["description"]
    assert tomllib.loads(text)["timeout"] == 3


def test_a_file_that_permits_a_pod_nothing_still_says_only(fleet, tmp_path):
    other = network_policy(to_block(f"{FAR4}/32"), title="b/other")
    (tmp_path / "np.json").write_text(as_list([other]))
    _, output, error = fleet(*DENY, "--from", "kubernetes:np.json", "--dry-run")
    text = template_in(output)["metadata"]["annotations"]["rawprobe-policy.toml"]
    assert tomllib.loads(text)["only"] == []
    assert "a/deployment/web: No policy in np.json selects this pod" in error


@pytest.mark.parametrize(
    ("selector", "chosen"),
    [
        ("app=web", ["web"]),
        ("app!=web", ["db", "job"]),
        ("app in (web, db),app notin (db)", ["web"]),
        ("app,!tier", ["db", "job", "web"]),
    ],
)
def test_selectors_as_kubectl_takes_them(selector, chosen, fleet):
    objects = [workload("Deployment", f"a/{name}") for name in ("web", "db", "job")]
    jobs = json.loads(fleet(*DENY, "-l", selector, "--dry-run", objects=objects)[1])["items"]
    assert [job["spec"]["template"]["metadata"]["labels"]["app"] for job in jobs] == chosen


def test_it_joins_the_mesh_as_the_workload_and_not_as_the_sidecar(fleet):
    spec = pod_spec(securityContext={"runAsUser": 1000}, priorityClassName="critical")
    powers = {"runAsUser": 1337, "capabilities": {"add": ["NET_ADMIN"]}}
    spec["containers"].insert(0, {"name": "istio-proxy", "securityContext": powers})
    kept = {"sidecar.istio.io/inject": "true"}
    meshed = workload("Job", "a/x", spec=spec, annotations=kept | {"sidecar.istio.io/status": "{}"})
    template = template_in(fleet(*DENY, "--dry-run", objects=[meshed])[1])
    assert template["metadata"]["annotations"].keys() == {*kept, "rawprobe-policy.toml"}
    assert template["spec"]["securityContext"]["runAsUser"] == 1000
    assert "priorityClassName" not in template["spec"]


def test_a_fixed_address_is_never_copied(fleet):
    networks = {"k8s.v1.cni.cncf.io/networks": '[{"name": "lan", "ips": ["192.0.2.7/24"]}]'}
    fixed = workload("Job", "a/x", annotations=networks)
    _, output, error = fleet(*DENY, "--dry-run", objects=[fixed])
    assert json.loads(output)["items"] == []
    assert "a/job/x: Skipped: It has a fixed address" in error


def test_another_runs_report_is_kept_and_not_counted(fleet, tmp_path):
    (tmp_path / "reports").mkdir()
    (tmp_path / "reports/old.json").write_text("{}")
    status, output, error = fleet(*DENY, "-o", "reports", "--format", "json")
    assert status == 3
    assert "The Job was refused: refused" in output
    assert "old.json" not in output
    assert "1 other JSON file, which this run did not count: old.json" in error
    assert (tmp_path / "reports/old.json").read_text() == "{}"


def test_a_workloads_powers_are_a_gap_and_no_label_hides_it(fleet, tmp_path):
    spec = pod_spec({"securityContext": {"privileged": True}})
    fleet(*DENY, "-o", "reports", objects=[workload("Pod", "a/x", {"rawprobe-run": "1"}, spec)])
    report = json.loads((tmp_path / "reports/a_pod_x.json").read_text())
    assert [gap["kind"] for gap in report["gaps"]] == [
        "workload-privileges",
        "pod-user",
        "pod-owner",
    ]


def test_long_names_get_files_of_their_own():
    names = {Row({"sandbox": f"{'n' * 63}/job/{'x' * 252}{last}"}).file_name for last in "ab"}
    assert len(names) == 2
    assert max(map(len, names)) <= 255
