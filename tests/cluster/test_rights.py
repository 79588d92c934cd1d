"""examples/kubernetes/fleet-rbac.yaml is enough, and has nothing to spare."""

import itertools
import json
import re
import shlex

import yaml
from cluster.control_plane import RBAC, wait_for
from kubernetes.manifests import cilium_policy, manifest, network_policy, pod_spec, workload
from lab import FAR4

DENY = ("--deny", f"{FAR4}:443")
ROLES = yaml.safe_load(RBAC.read_text())["items"]


def definition(kind, scope):
    plural = kind.lower().replace("policy", "policies")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {"group": "cilium.io", "scope": scope, "names": {"kind": kind, "plural": plural}}
    spec["versions"] = [{"name": "v2", "served": True, "storage": True, "schema": schema}]
    api = "apiextensions.k8s.io/v1"
    return manifest(api, "CustomResourceDefinition", f"{plural}.cilium.io", spec=spec)


def bind(cluster, namespace, role):
    cluster.kubectl(
        "create", "rolebinding", role, f"-n{namespace}", f"--clusterrole={role}", "--user=tenant"
    )
    question = ("auth", "can-i", "--list", f"-n{namespace}", "--as=tenant")
    wait_for(lambda: "jobs.batch" in cluster.kubectl(*question), "the binding")


def test_a_tenant_needs_no_right_outside_their_namespace(cluster, fleet):
    for namespace in ("mine", "theirs"):
        cluster.create(workload("Job", f"{namespace}/w"), network_policy(title=f"{namespace}/deny"))
    bind(cluster, "mine", "rawprobe-fleet")
    assert fleet("-n", "mine", "-n", "theirs", *DENY, "--from-cluster", user="tenant") == 3
    assert fleet.verdicts == {"mine/job/w": "pass", "theirs": "inconclusive"}
    assert 'User "tenant" cannot list' in fleet.reason("theirs")
    assert fleet("-A", *DENY, user="tenant") == 3
    assert "cannot list the workloads" in fleet.stderr


def test_jobs_that_it_may_not_remove_are_named(cluster, fleet):
    rules = [
        rule | {"verbs": [verb for verb in rule["verbs"] if verb != "delete"]}
        for rule in ROLES[0]["rules"]
    ]
    role = ROLES[0] | {"metadata": {"name": "no-delete"}, "rules": rules}
    cluster.create(role, workload("Job", "kept/w"), network_policy(title="kept/deny"))
    bind(cluster, "kept", "no-delete")
    assert fleet("-n", "kept", *DENY, user="tenant") == 0
    command = re.search("1 Job may be left .*cannot delete.* run: kubectl (.*)", fleet.stderr)[1]
    assert "rawprobe-" in cluster.kubectl(*shlex.split(command))


def test_each_right_is_used_in_a_cluster_with_cilium(cluster, fleet):
    wide = "CiliumClusterwideNetworkPolicy"
    cluster.create(definition("CiliumNetworkPolicy", "Namespaced"), definition(wide, "Cluster"))
    cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
    holed = {"toCIDRSet": [{"cidr": "198.18.0.0/24", "except": [f"{FAR4}/32"]}]}
    cluster.create(
        workload("Deployment", "cilium/open"),
        workload("Deployment", "cilium/refused", spec=pod_spec(hostNetwork=True)),
        cilium_policy(holed, title="cilium/holed"),
        cilium_policy(title="wide", kind=wide, egressDeny=[{"toCIDR": ["198.18.7.7/32"]}]),
    )
    try:
        assert fleet("-n", "cilium", "--from-cluster", user="audited") == 1
    finally:
        cluster.kubectl("delete", "crd", "--all")
    findings = [f for r in fleet.reports["cilium/deployment/open"]["rules"] for f in r["findings"]]
    leaks = {address for f in findings if f["verdict"] == "fail" for address in f["addresses"]}
    assert leaks == {FAR4, "198.18.7.7"}
    assert cluster.plane.rights_used_by("audited") == {
        right
        for rule in (rule for role in ROLES for rule in role["rules"])
        for right in itertools.product(rule["apiGroups"], rule["resources"], rule["verbs"])
    }


def test_it_follows_kubectls_context(cluster, fleet, tmp_path):
    cluster.create(workload("Job", "home/w"), network_policy(title="home/deny"))
    config = json.loads(cluster.plane.kubeconfig("fleet").read_text())
    home = config["contexts"][0]["context"] | {"namespace": "home"}
    config["contexts"].append({"name": "home", "context": home})
    (tmp_path / "config").write_text(json.dumps(config))
    arguments = (*DENY, "--kubeconfig", tmp_path / "config", "--context")
    assert fleet(*arguments, "hoem", user="tenant") == 3
    assert "hoem" in fleet.stderr
    assert fleet(*arguments, "home", user="tenant") == 0
    assert fleet.verdicts == {"home/job/w": "pass"}
