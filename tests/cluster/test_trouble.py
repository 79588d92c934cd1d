"""A workload that was not checked is never a pass, and a run leaves nothing behind."""

import json
import os
import signal

import pytest
from cluster.control_plane import wait_for
from cluster.nodes import placed_on
from kubernetes.manifests import manifest, network_policy, pod_spec, workload
from lab import FAR4

DENY = ("--deny", f"{FAR4}:443")


def quota(title, **hard):
    return manifest("v1", "ResourceQuota", title, spec={"hard": hard})


def wait_for_quota(cluster, namespace):
    path = f"/api/v1/namespaces/{namespace}/resourcequotas"
    wait_for(lambda: cluster.plane.items(path)[0]["status"].get("used"), "the quota")


def sealed(cluster, namespace, count=1):
    """With no replicas, so that the namespace's only pods are check pods."""
    workloads = (workload("Deployment", f"{namespace}/w{n}", replicas=0) for n in range(count))
    cluster.create(*workloads, network_policy(title=f"{namespace}/deny"))


def running_in(cluster, namespace):
    return [pod for pod, _ in cluster.nodes.started if pod["metadata"]["namespace"] == namespace]


def test_a_job_that_cannot_start_gives_the_reason(cluster, fleet):
    specs = {
        "fine": pod_spec(),
        "host-network": pod_spec(hostNetwork=True),
        "no-account": pod_spec(serviceAccountName="gone"),
        "no-node": pod_spec(nodeSelector={"gpu": "yes"}),
        "no-pull": pod_spec(**placed_on("offline")),
        "own-firewall": pod_spec({"securityContext": {"capabilities": {"add": ["NET_ADMIN"]}}}),
    }
    cluster.create(
        *(workload("Deployment", f"stuck/{name}", spec=spec) for name, spec in specs.items()),
        network_policy(title="stuck/deny"),
        workload("Deployment", "full/w"),
        quota("full/jobs", **{"count/jobs.batch": "0"}),
    )
    wait_for_quota(cluster, "full")
    assert fleet("-n", "stuck,full", "-n", "misspelt", *DENY, "--start-timeout=15") == 3
    expected = {
        "stuck/deployment/host-network": 'The pod was refused: pods "rawprobe-*" is forbidden: '
        'violates PodSecurity "restricted',
        "stuck/deployment/no-account": 'serviceaccount "gone" not found',
        "stuck/deployment/no-node": "never scheduled: Unschedulable: 0/4 nodes are available",
        "stuck/deployment/no-pull": "The image cannot be pulled: ErrImagePull: failed to pull",
        "stuck/deployment/own-firewall": "Skipped: Container main has NET_ADMIN",
        "full/deployment/w": "exceeded quota",
        "misspelt": "has no workload, or does not exist",
    }
    for name, reason in expected.items():
        assert reason in fleet.reason(name)
        assert name in fleet.stdout
    assert fleet.verdicts.keys() - expected.keys() == {"stuck/deployment/fine"}
    assert fleet.verdicts["stuck/deployment/fine"] == "pass"
    assert "progress: " in fleet.stderr


def test_only_a_whole_report_in_the_log_counts(cluster, fleet):
    cases = {
        "silent": ("exit 0", "exited with 0 (Completed) and printed no report: its log is empty"),
        "broken": ("echo 'no such option' >&2; exit 2", "printed no report: no such option"),
        "cut-off": ('"$real" "$@" | head -n 9', "printed no report"),
        "junk": (r"printf '{\n}\n'", "this is not a report"),
        "killed": ('"$real" "$@"; exit 137', "exited with 137 (Error), though its report says"),
        "noisy": ('echo "Warning: {x}" >&2; "$real" "$@"; echo bye', None),
    }
    # A proxy variable is the one kind that a check pod takes from its workload.
    specs = {name: pod_spec({"env": [{"name": "no_proxy", "value": name}]}) for name in cases}
    cluster.create(
        *(workload("CronJob", f"logs/{name}", spec=spec) for name, spec in specs.items()),
        network_policy(title="logs/deny"),
    )
    branches = "".join(f"{name}) {script} ;;\n" for name, (script, _) in cases.items())
    image = cluster.nodes.add_image("moody", f"case $no_proxy in\n{branches}esac")
    assert fleet("-n", "logs", *DENY, image=image) == 3
    assert fleet.verdicts["logs/cronjob/noisy"] == "pass"
    for name in cases.keys() - {"noisy"}:
        assert cases[name][1] in fleet.reason(f"logs/cronjob/{name}")


def test_a_check_that_never_ends(cluster, fleet):
    sealed(cluster, "endless")
    assert fleet("-n", "endless", *DENY, "--watch=600", "--run-timeout=1") == 3
    assert "did not finish within 1 s" in fleet.reason("endless/deployment/w0")


def test_a_pod_that_is_deleted_halfway(cluster, fleet):
    sealed(cluster, "evicted")
    process = fleet.start("-n", "evicted", *DENY, "--watch=600")
    (pod,) = wait_for(lambda: running_in(cluster, "evicted"), "the check")
    cluster.kubectl("delete", "pod", "-n", "evicted", pod["metadata"]["name"])
    assert fleet.finish(process) == 3
    assert "deleted" in fleet.reason("evicted/deployment/w0")


def test_checks_take_turns_under_a_quota(cluster, fleet):
    sealed(cluster, "tight", 2)
    cluster.create(quota("tight/pods", **{"pods": "1", "limits.cpu": "1", "limits.memory": "1Gi"}))
    wait_for_quota(cluster, "tight")
    assert fleet("-n", "tight", *DENY) == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_removes_the_jobs_and_leaves_no_old_pass(number, cluster, fleet):
    sealed(cluster, namespace := number.name.lower(), 3)
    fleet.folder.mkdir()
    for n in range(3):
        (fleet.folder / f"{namespace}_deployment_w{n}.json").write_text('{"verdict": "pass"}')
    process = fleet.start("-n", namespace, *DENY, "--watch=600", "--parallel=2")
    wait_for(lambda: len(running_in(cluster, namespace)) == 2, "two checks")
    # A terminal signals the whole group.
    os.killpg(process.pid, number)
    assert fleet.finish(process) == 130
    cluster.assert_nothing_is_left()
    assert len(running_in(cluster, namespace)) == 2
    reasons = [fleet.reason(name) for name in fleet.reports]
    assert reasons == ["The run ended before this workload was checked."] * 3
    assert "of 3 sandboxes, 3 not proven" in fleet.stdout


def test_it_leaves_the_jobs_of_another_run_alone(cluster, fleet):
    sealed(cluster, "shared")
    assert fleet("-n", "shared", *DENY, "--watch=600", "--dry-run") == 0
    cluster.create(*json.loads(others := fleet.stdout)["items"])
    assert fleet("-n", "shared", *DENY) == 0
    assert list(fleet.verdicts) == ["shared/deployment/w0"]
    cluster.kubectl("delete", "--wait=false", "-f-", input=others)
