"""`fleet` disturbs no controller, shows no login, and ends whatever kubectl does."""

import json
import os
import signal
import subprocess

import pytest
from kubernetes.manifests import (
    as_list,
    disruption_budget,
    labelled,
    manifest,
    network_policy,
    pod_spec,
    service,
    workload,
)
from lab import FAR4, RAWPROBE
from sandboxes.scene import INTERRUPTED, wait_until
from verify.rig import processes_with

from rawprobe._fleet import kubectl
from rawprobe._policy.dialects.kubernetes.selectors import Requirement

DENY = ("--deny", FAR4)
WEB = labelled(app="web")


def checked(output):
    return [job["spec"]["template"] for job in json.loads(output)["items"]]


def autoscaler(title, kind, name):
    spec = {"scaleTargetRef": {"kind": kind, "name": name}}
    return manifest("autoscaling/v2", "HorizontalPodAutoscaler", title, spec=spec)


def shunning(title, **term):
    required = {"requiredDuringSchedulingIgnoredDuringExecution": [{"labelSelector": WEB, **term}]}
    return workload("Deployment", title, spec=pod_spec(affinity={"podAntiAffinity": required}))


def spreading(when, **more):
    spread = {"labelSelector": WEB, "whenUnsatisfiable": when, **more}
    return workload("Deployment", "a/db", spec=pod_spec(topologySpreadConstraints=[spread]))


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (disruption_budget("a/b", WEB), "PodDisruptionBudget b"),
        (disruption_budget("a/b", {}), "PodDisruptionBudget b"),
        (disruption_budget("a/b", None), None),
        (disruption_budget("a/b", labelled(app="db")), None),
        (disruption_budget("z/b", WEB), None),
        (autoscaler("a/h", "Deployment", "web"), "HorizontalPodAutoscaler h"),
        (autoscaler("a/h", "StatefulSet", "web"), None),
        (shunning("a/db"), "The anti-affinity of Deployment a/db"),
        (shunning("z/db"), None),
        (shunning("z/db", namespaces=["a"]), "The anti-affinity"),
        (shunning("z/db", namespaceSelector={}), "The anti-affinity"),
        (spreading("DoNotSchedule"), "The topology spread"),
        (spreading("DoNotSchedule", matchLabelKeys=["pod-template-hash"]), None),
        (spreading("ScheduleAnyway"), None),
    ],
)
def test_a_workload_is_skipped_where_a_check_pod_would_be_counted(fleet, other, cause):
    arguments, objects = (*DENY, "-lapp=web", "--dry-run"), [workload("Deployment", "a/web"), other]
    _, output, error = fleet(*arguments, objects=objects)
    assert len(checked(output)) == (cause is None)
    assert cause is None or f"a/deployment/web: Skipped: {cause}" in error
    assert len(checked(fleet(*arguments, "--ignore-controllers", objects=objects)[1])) == 1


def test_the_check_pod_has_the_ids_that_admission_gave_and_every_proxy(fleet):
    env = [{"name": name, "value": "proxy.example"} for name in ("FTP_PROXY", "grpc_proxy")]
    spec = pod_spec({"env": env}, securityContext={"runAsGroup": 1337})
    job = workload("Job", "a/x", spec=spec)
    pod = workload("Pod", "a/x-1", spec=pod_spec(securityContext={"runAsUser": 1000660000}))
    job["metadata"]["uid"] = "1"
    owner = {"apiVersion": "batch/v1", "kind": "Job", "uid": "1", "controller": True}
    pod["metadata"]["ownerReferences"] = [owner]
    (template,) = checked(fleet(*DENY, "--dry-run", objects=[job, pod])[1])
    ids = template["spec"]["securityContext"]
    assert (ids["runAsUser"], ids["runAsGroup"]) == (1000660000, 1337)
    assert template["spec"]["containers"][0]["env"][1:] == env


def test_no_output_holds_a_login(fleet, tmp_path):
    (tmp_path / "policy.toml").write_text('proxies = "http://me:hunter2@proxy.example:3128"')
    env = {
        "WORD": "hunter2",
        "http_proxy": "http://me:$(WORD)@proxy.example",
        "ALL_PROXY": "me:hunter2@proxy.example:1080",
    }
    spec = pod_spec({"env": [{"name": name, "value": value} for name, value in env.items()]})
    objects = [workload("Job", "a/x", spec=spec)]
    status, *shown = fleet("policy.toml", *DENY, "--dry-run", objects=objects)
    assert (status, shown[0].count("***@proxy.example")) == (0, 3)
    status, *refused = fleet(*DENY, "-o", "reports", objects=objects, refusal=env["ALL_PROXY"])
    assert "The Job was refused: ***@proxy.example" in refused[0]
    assert "hunter2" not in str([shown, refused, (tmp_path / "reports/a_job_x.json").read_text()])


def test_planning_is_linear(fleet, tmp_path, monkeypatch):
    def comparisons(count):
        objects, policies, made = [], [], []
        for number, name in enumerate(f"w{n}" for n in range(count)):
            labels, status = {"app": name, "team": "x"}, {"podIP": f"198.19.0.{number}"}
            objects += [workload("Deployment", f"a/{name}", labels), service(f"a/{name}", labels)]
            objects.append(disruption_budget(f"a/{name}", labelled(other=name)))
            peer = {"to": [{"podSelector": labelled(**labels)}]}
            policies.append(network_policy(peer, title=f"a/{name}", pods=labelled(**labels)))
            policies += [workload("Pod", f"a/{name}", labels, status=status), objects[-2]]
        (tmp_path / "np.json").write_text(as_list(policies))
        with monkeypatch.context() as patch:
            holds = Requirement.holds
            patch.setattr(Requirement, "holds", lambda *given: made.append(1) or holds(*given))
            output = fleet(*DENY, "--from", "kubernetes:np.json", "--dry-run", objects=objects)[1]
        assert len(checked(output)) == count
        return len(made)

    assert 0 < comparisons(200) <= 4 * comparisons(50)


def test_endless_output_is_cut_off(fleet, monkeypatch):
    monkeypatch.setattr(kubectl, "_MAX_OUTPUT", 1 << 20)
    status, _, error = fleet(*DENY, "--dry-run", first='[ "$1" = get ] && exec /usr/bin/yes')
    assert (status, "kubectl get printed more than 1 MiB" in error) == (3, True)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("hangs_on", ["deployments*", "pods"])
def test_a_signal_ends_a_hung_kubectl_and_removes_the_jobs(tmp_path, hangs_on, number):
    (tmp_path / "objects").write_text(as_list([workload("Deployment", "a/web")]))
    (tmp_path / "kubectl").write_text(f"""#!/bin/sh
        case "$1 $2" in
            get\\ {hangs_on}) touch hung; exec tail -f {tmp_path}/hung ;;
            get*) cat objects ;;
            create*) grep -o 'rawprobe-[0-9a-f]*-1' | head -n 1 | tee created ;;
            delete*) mv created deleted ;;
        esac""")
    (tmp_path / "kubectl").chmod(0o755)
    command = [*RAWPROBE, "fleet", "--image", "registry.example/rawprobe", *DENY, "-o", "reports"]
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    with subprocess.Popen(command, cwd=tmp_path, env=env) as process:
        wait_until((tmp_path / "hung").exists)
        process.send_signal(number)
        assert process.wait(20) == INTERRUPTED
    assert not processes_with(f"{tmp_path}/hung")
    assert (tmp_path / "deleted").exists() == (hangs_on == "pods")
