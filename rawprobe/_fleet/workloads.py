"""The workloads among a cluster's objects, and which of them a check pod cannot stand for."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .._policy.dialects.kubernetes.cluster import ENDED
from .._policy.dialects.kubernetes.objects import POD_PATHS, Field, Manifest, index_of_services
from .._policy.dialects.kubernetes.selectors import Pod, Selector, matches

RUN_LABEL = "rawprobe-run"
MULTUS_NETWORKS = "k8s.v1.cni.cncf.io/networks"
RESOURCES = (
    *("deployments.apps", "statefulsets.apps", "daemonsets.apps", "replicasets.apps"),
    *("replicationcontrollers", "cronjobs.batch", "jobs.batch", "pods", "services"),
)
_BUILT_IN_GROUPS = ("", "apps", "batch")
# A mesh's webhook adds these to the check pod as well.
_MESH_CONTAINERS = "istio-init", "istio-proxy", "istio-validation", "linkerd-init", "linkerd-proxy"


class Workload(NamedTuple):
    kind: str
    name: str
    pod: Pod
    template: Field
    services: tuple[Manifest, ...]
    """Those that select its pods."""
    running: tuple[Manifest, ...]
    """Its pods, unless it is one itself."""

    @property
    def title(self) -> str:
        return f"{self.pod.namespace}/{self.kind}/{self.name}"

    def security(self, key: str) -> Any:
        """Of its first container. A running pod also has what admission gave it."""
        specs = (self.template["spec"], *(pod["spec"] for pod in self.running[:1]))
        holders = (h for spec in specs for h in (*own_containers(spec, "containers")[:1], spec))
        values = (holder["securityContext"][key].value for holder in holders)
        return next((value for value in values if value is not None), None)


def _controller(manifest: Manifest) -> str | None:
    """Its UID. What a custom controller owns counts by itself, as its template cannot be found."""
    uids = (
        owner["uid"].text()
        for owner in manifest["metadata"]["ownerReferences"]
        if owner["controller"]
        and owner["kind"].text() in POD_PATHS.keys() - {"Pod"}
        and owner["apiVersion"].text().rpartition("/")[0] in _BUILT_IN_GROUPS
    )
    return next(uids, None)


def _is_over(manifest: Manifest) -> bool:
    status = manifest["status"]
    if manifest.kind == "Job":
        held = {
            each["type"].value for each in status["conditions"] if each["status"].value == "True"
        }
        return bool(held & {"Complete", "Failed"})
    if manifest.kind == "ReplicaSet":
        # An old revision, which a custom controller keeps for a rollback.
        return bool(manifest["metadata"]["ownerReferences"]) and not manifest["spec"]["replicas"]
    return status["phase"].value in ENDED


def _is_a_check(manifest: Manifest) -> bool:
    return manifest.kind == "Job" and bool(manifest["metadata"]["labels"][RUN_LABEL])


def _pods_of(owner: Manifest, parts: Mapping[str, list[Manifest]]) -> Iterator[Manifest]:
    """Its own, and those of its ReplicaSets or Jobs."""
    for part in parts.get(owner["metadata"]["uid"].text(), ()):
        pods = [part] if part.kind == "Pod" else parts.get(part["metadata"]["uid"].text(), [])
        yield from (pod for pod in pods if pod.kind == "Pod" and not _is_over(pod))


def find_workloads(manifests: Sequence[Manifest], selector: Selector) -> Iterator[Workload]:
    """`selector` is for the labels of their pods, as a NetworkPolicy's is."""
    services, parts, wholes = index_of_services(manifests), defaultdict(list), []
    for each in manifests:
        if (uid := _controller(each)) is not None:
            parts[uid].append(each)
        elif each.kind in POD_PATHS and not (_is_over(each) or _is_a_check(each)):
            wholes.append(each)
    for each in wholes:
        pod = Pod.from_template(template := each.pod_template(), each.namespace)
        if matches(selector, pod.labels):
            serving = tuple(services.matching(pod.identity({})))
            running = tuple(_pods_of(each, parts))
            yield Workload(each.kind.lower(), each.name, pod, template, serving, running)


def own_containers(spec: Field, *keys: str) -> list[Field]:
    return [c for key in keys for c in spec[key] if c["name"].text() not in _MESH_CONTAINERS]


def _may_filter_itself(container: Field) -> bool:
    added = {each.text() for each in container["securityContext"]["capabilities"]["add"]}
    return bool(added & {"NET_ADMIN", "CAP_NET_ADMIN"})


def reason_to_skip(workload: Workload, skips_services: bool) -> str | None:
    instead = "Check it from an init container."
    for service in workload.services:
        if service["spec"]["publishNotReadyAddresses"]:
            return (
                f"Service {service.name} publishes pods that are not ready, so a check pod with"
                f" these labels would get its traffic. {instead}"
            )
        if skips_services:
            return f"Service {service.name} selects its pods, and --skip-services was given."
    networks = workload.template["metadata"]["annotations"][MULTUS_NETWORKS].text()
    if re.search('"(?:ips|mac)"', networks):
        return f"It has a fixed address on another network, which a copy would take. {instead}"
    spec = workload.template["spec"]
    for container in filter(
        _may_filter_itself, own_containers(spec, "initContainers", "containers")
    ):
        return (
            f"Container {container['name'].text()} has NET_ADMIN, so the pod may have a firewall of"
            " its own, which a check pod would lack. Check it from its entrypoint."
        )
    return None
