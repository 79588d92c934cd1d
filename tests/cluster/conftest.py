import json
import threading

import pytest
from cluster.control_plane import RBAC, ControlPlane, wait_for
from cluster.nodes import IMAGE, Nodes
from kubernetes.manifests import as_list, manifest
from lab import FAR_RANGE, RAWPROBE, Lab, Network, servers

RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}


class Cluster:
    """The control plane, its nodes, and a far host that every pod has a route to."""

    def __init__(self, lab, directory):
        self.net = Network(lab)
        # The other half is for pods.
        self.net.far.ip(
            f"route del local {FAR_RANGE} dev lo", "route add local 198.18.0.0/16 dev lo"
        )
        for port in (22, 443):
            self.net.far.serve_tcp(port, servers.web())
        self.plane = ControlPlane(lab.host("control"), directory)
        self.nodes = lab.enter_context(Nodes(self.plane, lab, self.net.router, directory))
        self.kubectl = self.plane.kubectl
        self.kubectl("apply", "-f", RBAC)
        for role in ("rawprobe-fleet", "rawprobe-fleet-clusterwide"):
            users = ("--user=fleet", "--user=audited")
            self.kubectl("create", "clusterrolebinding", role, f"--clusterrole={role}", *users)
        self.slices = self.record("/apis/discovery.k8s.io/v1/endpointslices")
        self.jobs = self.record("/apis/batch/v1/jobs")
        self.pods = self.record("/api/v1/pods")

    def record(self, path):
        """Every change from now on, as it comes."""
        changes = []

        def follow():
            for change in self.plane.watch(path):
                changes.append(change)

        threading.Thread(target=follow, daemon=True).start()
        return changes

    def create(self, *objects):
        """With their namespaces, under the restricted Pod Security Standard."""
        known = {each["metadata"]["name"] for each in self.plane.items("/api/v1/namespaces")}
        for name in {each["metadata"].get("namespace", "default") for each in objects} - known:
            namespace = manifest("v1", "Namespace", name, RESTRICTED)
            self.plane.request("POST", "/api/v1/namespaces", namespace)
            accounts = f"/api/v1/namespaces/{name}/serviceaccounts"
            wait_for(lambda path=accounts: self.plane.items(path), "a service account")
        self.kubectl("create", "--validate=false", "-f", "-", input=as_list(objects))

    def endpoints(self, namespace):
        """Every (pod, is it ready or serving) that an EndpointSlice there has ever held."""
        return {
            (
                each["targetRef"]["name"],
                each["conditions"]["ready"] or each["conditions"]["serving"],
            )
            for _, each_slice in list(self.slices)
            if each_slice["metadata"]["namespace"] == namespace
            for each in each_slice["endpoints"] or ()
        }

    def made_by_fleet(self, path):
        return self.plane.items(f"{path}?labelSelector=rawprobe-run")

    def assert_nothing_is_left(self):
        assert self.made_by_fleet("/apis/batch/v1/jobs") == []
        wait_for(lambda: not self.made_by_fleet("/api/v1/pods"), "the check pods to go")


class Fleet:
    """`rawprobe fleet`, as a user who has only the rights of the example manifest."""

    def __init__(self, cluster, folder):
        self._plane, self.folder = cluster.plane, folder

    def start(self, *arguments, user="fleet", image=IMAGE):
        argv = [*RAWPROBE, "fleet", "--image", image, "--timeout=0.3", "-o", self.folder]
        env = self._plane.environment(user)
        return self._plane.host.popen([*argv, *arguments], env=env, start_new_session=True)

    def __call__(self, *arguments, **options):
        return self.finish(self.start(*arguments, **options))

    def finish(self, process):
        self.stdout, self.stderr = process.communicate(timeout=900)
        print(self.stdout[:3000], self.stderr[-2000:])
        assert "Traceback" not in self.stderr
        return process.returncode

    @property
    def reports(self):
        reports = (json.loads(path.read_text()) for path in self.folder.glob("*.json"))
        return {report["labels"]["sandbox"]: report for report in reports}

    @property
    def verdicts(self):
        return {name: report["verdict"] for name, report in self.reports.items()}

    def reason(self, name):
        """Why a workload was not checked."""
        report = self.reports[name]
        ((rule,), verdict) = report["rules"], report["verdict"]
        assert (verdict, rule["evidence"]) == ("inconclusive", "untested")
        return rule["findings"][0]["reason"]


@pytest.fixture(scope="session")
def running_cluster(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, Lab() as lab:
        # As in an image, rawprobe is compiled once and not in each of 250 pods.
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        patch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.mktemp("bytecode")))
        yield Cluster(lab, tmp_path_factory.mktemp("cluster"))


@pytest.fixture
def cluster(running_cluster):
    yield running_cluster
    assert running_cluster.nodes.errors == []


@pytest.fixture
def fleet(cluster, tmp_path):
    yield Fleet(cluster, tmp_path / "reports")
    cluster.assert_nothing_is_left()
