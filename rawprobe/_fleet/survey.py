"""Reads the cluster, and makes a row for each workload. Nothing is changed there."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter
from typing import NamedTuple

from .._errors import OptionError, PolicyError
from .._policy.dialects.kubernetes.cluster import Cluster
from .._policy.dialects.kubernetes.objects import Manifest
from .._policy.dialects.kubernetes.selectors import Selector
from .._text import abridged
from . import controllers
from .gaps import gaps_of
from .job import JobOptions, job_for
from .kubectl import CALLS_AT_ONCE, Kubectl, KubectlError
from .policy import FleetPolicy
from .rows import Row
from .workloads import RESOURCES, Workload, find_workloads, reason_to_skip

_STANDARD = "networkpolicies.networking.k8s.io"
_CILIUM = "ciliumnetworkpolicies.cilium.io"
_CLUSTERWIDE = "ciliumclusterwidenetworkpolicies.cilium.io"


class Selection(NamedTuple):
    """Which workloads to check, and how."""

    namespaces: Sequence[str | None]
    """As `in_namespace` takes them."""
    selector: Selector
    from_cluster: bool
    skips_services: bool
    ignores_controllers: bool
    labels: Mapping[str, str]


def _policy_resources(kubectl: Kubectl) -> list[str]:
    """Every kind of network policy that the cluster serves."""
    # It exits 1 if one aggregated API is down, and still lists the others.
    output, problem = kubectl.attempt("api-resources", "-oname")
    found = re.findall(r"(?m)^[a-z]*(?:networkpolicies|egressfirewalls)\..*", output)
    if _STANDARD not in found:
        raise KubectlError(f"cannot list the cluster's resources: {problem}")
    return found


class Survey:
    """Raises an error if it finds no workload."""

    def __init__(self, kubectl: Kubectl, selection: Selection) -> None:
        self._kubectl, self._selection = kubectl, selection
        self._unread: dict[str, str] = {}
        self._errors: list[KubectlError] = []
        kinds = _policy_resources(kubectl) if selection.from_cluster else []
        is_everywhere = None in selection.namespaces
        resources = [*RESOURCES, *(kind for kind in kinds if kind in (_STANDARD, _CILIUM))]
        resources += () if selection.ignores_controllers else controllers.RESOURCES
        manifests = self._read_all(resources)
        self._controllers = controllers.Controllers(
            () if selection.ignores_controllers else manifests
        )
        self._workloads = sorted(
            find_workloads(manifests, selection.selector), key=attrgetter("title")
        )
        if not self._workloads:
            which = "has pods with those labels" if selection.selector else "is there"
            advice = "choose with -n NAMESPACE, -A and -l SELECTOR"
            raise next(iter(self._errors), OptionError(f"no workload {which}; {advice}"))
        self._live = None
        if selection.from_cluster:
            clusterwide = kubectl.get([_CLUSTERWIDE], "") if _CLUSTERWIDE in kinds else []
            namespaces = kubectl.get(["namespaces"], "") if clusterwide or is_everywhere else []
            self._live = Cluster([*manifests, *clusterwide, *namespaces], "default", is_everywhere)
            if others := sorted({*kinds} - {_STANDARD, _CILIUM, _CLUSTERWIDE}):
                self._live.notes.append(f"The cluster's {abridged(others, 4)} are not read.")

    def _read_all(self, resources: Sequence[str]) -> list[Manifest]:
        with ThreadPoolExecutor(CALLS_AT_ONCE) as pool:
            found = pool.map(self._read, self._selection.namespaces, itertools.repeat(resources))
            return list(itertools.chain.from_iterable(found))

    def _read(self, namespace: str | None, resources: Sequence[str]) -> list[Manifest]:
        """One of several namespaces that cannot be read, or is misspelt, becomes a row."""
        try:
            manifests = self._kubectl.get(resources, namespace)
        except KubectlError as error:
            self._errors.append(KubectlError(f"cannot list the workloads: {error}"))
            self._unread[namespace or ""] = f"Its workloads cannot be listed: {error}"
            return []
        if namespace and not any(find_workloads(manifests, ())):
            self._unread[namespace] = "The namespace has no workload, or does not exist."
        return manifests

    def _row(self, workload: Workload, number: int, policy: FleetPolicy, job: JobOptions) -> Row:
        labels = {"namespace": workload.pod.namespace, "kind": workload.kind}
        labels = {**labels, **self._selection.labels, "sandbox": workload.title}
        reason = reason_to_skip(workload, self._selection.skips_services)
        if reason := reason or self._controllers.reason_to_skip(workload.pod):
            return Row(labels, reason=f"Skipped: {reason}")
        try:
            files, notes = policy.for_pod(workload.pod, self._live)
        except PolicyError as error:
            return Row(labels, reason=f"Skipped: {error}")
        manifest = job_for(workload, number, files, job)
        return Row(labels, manifest, notes=tuple(notes), gaps=tuple(gaps_of(workload)))

    def rows(self, policy: FleetPolicy, options: JobOptions) -> Iterator[Row]:
        for namespace, reason in sorted(self._unread.items()):
            labels = {"namespace": namespace, **self._selection.labels, "sandbox": namespace}
            yield Row(labels, reason=reason)
        for number, workload in enumerate(self._workloads, 1):
            yield self._row(workload, number, policy, options)
