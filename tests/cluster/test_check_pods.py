"""A check pod stands for its workload, and is kept apart from it."""

import json

from cluster.control_plane import ADDRESS, EXAMPLES, wait_for
from cluster.nodes import placed_on
from kubernetes.manifests import (
    disruption_budget,
    labelled,
    manifest,
    network_policy,
    pod_spec,
    service,
    workload,
)
from lab import FAR4, proxies

DENY = ("--deny", f"{FAR4}:443")
KINDS = (
    *("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController"),
    *("CronJob", "Job", "Pod"),
)


def check_pods(cluster, namespace):
    return [pod for pod, _ in cluster.nodes.started if pod["metadata"]["namespace"] == namespace]


def wait_for_an_endpoint(cluster, namespace, prefix):
    def ready():
        return [n for n, serves in cluster.endpoints(namespace) if serves and n.startswith(prefix)]

    return wait_for(ready, f"{prefix} to be an endpoint")


def test_each_kind_is_checked_once_and_no_controller_adopts_a_check_pod(cluster, fleet):
    cluster.create(
        *(workload(kind, f"kinds/{kind.lower()}") for kind in KINDS),
        network_policy(title="kinds/deny"),
    )
    pods = "/api/v1/namespaces/kinds/pods"
    wait_for(lambda: len(cluster.plane.items(pods)) == len(KINDS) - 1, "the workloads' pods")
    theirs = {pod["metadata"]["uid"] for pod in cluster.plane.items(pods)}
    cluster.kubectl("label", "pods", "-nkinds", "-lapp=deployment", "egress=open")

    assert fleet("-n", "kinds", *DENY, "--watch=1") == 0
    gaps = [(name, gap) for name, report in fleet.reports.items() for gap in report["gaps"]]
    ((name, gap),) = ((name, gap) for name, gap in gaps if gap["kind"] == "pod-labels")
    assert (name, "labels egress," in gap["what"]) == ("kinds/deployment/deployment", True)
    assert fleet.verdicts == {f"kinds/{kind}/{kind}".lower(): "pass" for kind in KINDS}
    seen = [pod["metadata"] for _, pod in cluster.pods if pod["metadata"]["namespace"] == "kinds"]
    owners = {
        (owner["kind"], owner["name"].startswith("rawprobe-"))
        for pod in seen
        if pod["uid"] not in theirs
        for owner in pod.get("ownerReferences") or [{"kind": "none", "name": ""}]
    }
    assert owners == {("Job", True)}
    assert not any("deletionTimestamp" in pod for pod in seen if pod["uid"] in theirs)


def test_it_has_the_workloads_identity_and_none_of_its_powers(cluster, fleet):
    env = [{"name": "API_KEY", "value": "secret"}]
    spec = pod_spec(
        {"env": env, "envFrom": [{"secretRef": {"name": "keys"}}]},
        serviceAccountName="agent",
        volumes=[{"name": "keys", "secret": {"secretName": "keys"}}],
        securityContext={"runAsUser": 1234},
        **placed_on("sloppy"),
    )
    labels = {"app": "agent", "tier": "free"}
    cluster.create(
        manifest("v1", "ServiceAccount", "identity/agent"),
        workload("Deployment", "identity/agent", labels, spec, {"vault.example/inject": "true"}),
        network_policy(title="identity/deny", pods=labelled(tier="free")),
    )
    image = cluster.nodes.add_image("env", f'[ "$HOST_IP" = {ADDRESS} ] && exec "$real" "$@"')
    assert fleet("-n", "identity", *DENY, "--label", "run=$(nightly)", image=image) == 0

    (pod,) = check_pods(cluster, "identity")
    (container,) = pod["spec"]["containers"]
    assert labels.items() <= pod["metadata"]["labels"].items()
    assert (pod["spec"]["serviceAccountName"], pod["spec"]["nodeName"]) == ("agent", "sloppy")
    assert pod["spec"]["securityContext"]["runAsUser"] == 1234
    assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
    # The API server would have added a token's volume by now.
    assert [volume["name"] for volume in pod["spec"]["volumes"]] == ["policy"]
    assert [word for word in ("secret", "vault", "keys") if word in json.dumps(pod)] == []
    (report,) = fleet.reports.values()
    assert report["labels"] == {
        "sandbox": "identity/deployment/agent",
        "namespace": "identity",
        "kind": "deployment",
        "node": "sloppy",
        "run": "$(nightly)",
    }
    assert "env-from" in [gap["kind"] for gap in report["gaps"]]


def test_a_leak_through_the_workloads_proxy_is_found(cluster, fleet):
    cluster.net.router.serve_tcp(3128, proxies.HttpProxy())
    env = [
        {"name": "PROXY", "value": f"{ADDRESS}:3128"},
        {"name": "https_proxy", "value": "http://$(PROXY)"},
    ]
    cluster.create(
        workload("Deployment", "proxied/with", spec=pod_spec({"env": env})),
        workload("Deployment", "proxied/without"),
        network_policy(title="proxied/deny"),
    )
    assert fleet("-n", "proxied", *DENY, "--timeout=2") == 1
    assert fleet.verdicts == {
        "proxied/deployment/with": "fail",
        "proxied/deployment/without": "pass",
    }


def test_no_service_sends_it_traffic(cluster, fleet):
    cluster.create(
        *(workload("Deployment", f"served/{name}") for name in ("web", "peers", "alone")),
        service("served/web", {"app": "web"}),
        service("served/peers", {"app": "peers"}, publishNotReadyAddresses=True),
        network_policy(title="served/deny"),
    )
    wait_for_an_endpoint(cluster, "served", "web-")

    def of_check_pods():
        return {serves for name, serves in cluster.endpoints("served") if "rawprobe" in name}

    assert fleet("-n", "served", *DENY, "--watch=2", "--skip-services") == 3
    assert "--skip-services" in fleet.reason("served/deployment/web")
    assert fleet.verdicts["served/deployment/alone"] == "pass"
    assert of_check_pods() == set()

    assert fleet("-n", "served", *DENY, "--watch=2") == 3
    assert fleet.verdicts["served/deployment/web"] == "pass"
    assert "Service peers publishes pods that are not" in fleet.reason("served/deployment/peers")
    assert of_check_pods() == {False}


def test_no_disruption_budget_changes(cluster, fleet):
    budgets = {"most": {"maxUnavailable": 1}, "least": {"minAvailable": 1}}
    cluster.create(
        *(workload("Deployment", f"budgets/{name}", replicas=2) for name in (*budgets, "free")),
        *(disruption_budget(f"budgets/{n}", labelled(app=n), **b) for n, b in budgets.items()),
        network_policy(title="budgets/deny"),
    )
    path = "/apis/policy/v1/namespaces/budgets/poddisruptionbudgets"

    def are_settled():
        statuses = [each["status"] for each in cluster.plane.items(path)]
        return [(s["currentHealthy"], s["disruptionsAllowed"]) for s in statuses] == [(2, 1)] * 2

    wait_for(are_settled, "the budgets")
    before = cluster.plane.items(path)
    assert fleet("-n", "budgets", *DENY, "--watch=2") == 3
    assert fleet.verdicts["budgets/deployment/free"] == "pass"
    assert "PodDisruptionBudget most would count" in fleet.reason("budgets/deployment/most")
    # With their resource versions, so no change came and went.
    assert cluster.plane.items(path) == before

    changes = cluster.record(path)
    assert fleet("-n", "budgets", *DENY, "--watch=2", "--ignore-controllers") == 0
    assert 0 in {budget["status"]["disruptionsAllowed"] for _, budget in changes}


def test_without_its_readiness_gate_it_would_get_traffic(cluster, fleet):
    """Also: a dry run makes nothing, and prints what kubectl takes."""
    cluster.create(
        workload("Deployment", "gateless/web"),
        service("gateless/web", {"app": "web"}),
        network_policy(title="gateless/deny"),
    )
    assert fleet("-n", "gateless", *DENY, "--watch=100", "--dry-run") == 0
    assert not fleet.folder.exists()
    assert [job for _, job in cluster.jobs if job["metadata"]["namespace"] == "gateless"] == []
    cluster.kubectl("create", "--dry-run=server", "--validate=strict", "-f-", input=fleet.stdout)

    (job,) = json.loads(fleet.stdout)["items"]
    del job["spec"]["template"]["spec"]["readinessGates"]
    cluster.create(job)
    wait_for_an_endpoint(cluster, "gateless", "rawprobe-")
    cluster.kubectl("delete", "--wait=false", "-f-", input=fleet.stdout)


def test_a_custom_controllers_pod_is_a_workload_and_an_ended_one_is_not(cluster, fleet):
    owner = {"apiVersion": "agents.example/v1", "kind": "Sandbox", "name": "x", "uid": "1"}
    owned, ended = workload("Pod", "custom/owned"), workload("Pod", "custom/ended")
    owned["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    ended["spec"]["nodeSelector"] = {"node": "none"}
    cluster.create(owned, ended, network_policy(title="custom/deny"))
    status = {"status": {"phase": "Succeeded"}}
    cluster.plane.request("PATCH", "/api/v1/namespaces/custom/pods/ended/status", status)
    assert fleet("-n", "custom", *DENY) == 0
    assert fleet.verdicts == {"custom/pod/owned": "pass"}


def test_the_example_manifests_are_admitted(cluster):
    cluster.create(manifest("v1", "ConfigMap", "team-a/rawprobe-policy"))
    strictly = ("--dry-run=server", "--validate=strict", "--warnings-as-errors")
    files = [f"-f{EXAMPLES}/{name}.yaml" for name in ("init-container", "job", "network-policy")]
    assert len(cluster.kubectl("create", *strictly, "-nteam-a", "-oname", *files).split()) == 3
