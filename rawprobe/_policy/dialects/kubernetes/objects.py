"""Kubernetes objects. No I/O."""

from collections.abc import Iterable, Iterator

from ...values import Field
from .selectors import NAMESPACE, SelectorIndex, equal_to

__all__ = ["POD_PATHS", "Field", "Manifest", "index_of_services", "manifests_in"]

# Where each kind of workload keeps its pod.
POD_PATHS = {
    "Deployment": ("spec", "template"),
    "StatefulSet": ("spec", "template"),
    "DaemonSet": ("spec", "template"),
    "ReplicaSet": ("spec", "template"),
    "ReplicationController": ("spec", "template"),
    "CronJob": ("spec", "jobTemplate", "spec", "template"),
    "Job": ("spec", "template"),
    "Pod": (),
}


class Manifest(Field):
    """One object, such as a Pod or a NetworkPolicy."""

    def __init__(self, field: Field, source: str) -> None:
        self.kind = field["kind"].text()
        self.group = field["apiVersion"].text().rpartition("/")[0]
        self.name = field["metadata"]["name"].text()
        self.namespace = field["metadata"]["namespace"].text()
        self.title = f"{self.kind} {'/'.join(filter(None, [self.namespace, self.name]))}".strip()
        super().__init__(field.value, f"{source}, {self.title}", written=field.written)

    def pod_template(self) -> Field:
        """Of a kind in POD_PATHS."""
        field: Field = self
        for key in POD_PATHS[self.kind]:
            field = field[key]
        return field


def manifests_in(document: Field, source: str) -> Iterator[Manifest]:
    """The object itself, or the items of a List, which may be Lists again."""
    waiting = [document]
    while waiting:
        field = waiting.pop()
        if type(field.value) is list:
            waiting += reversed(list(field))
        elif type(field.value) is not dict or not field["kind"]:
            raise field.error("is not a Kubernetes object, which has a `kind`")
        elif (kind := field["kind"].text()).endswith("List"):
            # The API server leaves these out of the items of a NetworkPolicyList.
            shared = {"kind": kind.removesuffix("List"), "apiVersion": field["apiVersion"].value}
            for item in reversed(list(field["items"])):
                if type(item.value) is dict and not item["kind"]:
                    item.value = shared | item.value
                waiting.append(item)
        else:
            yield Manifest(field, source)


def index_of_services(manifests: Iterable[Manifest]) -> SelectorIndex[Manifest]:
    """For a pod's identity."""
    return SelectorIndex(
        (equal_to({**each["spec"]["selector"].labels(), NAMESPACE: each.namespace}), each)
        for each in manifests
        if each.kind == "Service" and each["spec"]["selector"]
    )
