"""What selects pods by label alone, and so would count a check pod as one of the workload's.

The controllers that keep replicas count only the pods that they own, and a check pod has an owner.
"""

from collections.abc import Iterator, Sequence

from .._policy.dialects.kubernetes.objects import POD_PATHS, Field, Manifest
from .._policy.dialects.kubernetes.selectors import (
    NAMESPACE,
    Pod,
    Requirement,
    Selector,
    SelectorIndex,
    equal_to,
    read_selector,
)

RESOURCES = ("poddisruptionbudgets.policy", "horizontalpodautoscalers.autoscaling")
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"

_Effects = Iterator[tuple[Selector, str]]


def _within(*namespaces: str) -> Selector:
    return (Requirement(NAMESPACE, namespaces),)


def _of_budget(budget: Manifest) -> _Effects:
    """An empty selector takes every pod, and a missing one none."""
    if (selector := budget["spec"]["selector"]).value is not None:
        effect = (
            f"PodDisruptionBudget {budget.name} would count a check pod, which can stall drains"
        )
        yield (*_within(budget.namespace), *read_selector(selector)), effect


def _of_autoscaler(scaler: Manifest, workloads: dict[tuple[str, str, str], Manifest]) -> _Effects:
    """It averages over the pods that its target's selector takes. A custom target has its own."""
    reference = scaler["spec"]["scaleTargetRef"]
    name = reference["name"].text()
    effect = f"HorizontalPodAutoscaler {scaler.name} would count a check pod in its averages"
    if target := workloads.get((scaler.namespace, reference["kind"].text(), name)):
        given = target["spec"]["selector"]
        is_flat = target.kind == "ReplicationController"
        selector = equal_to(given.labels()) if is_flat else read_selector(given)
        yield (*_within(scaler.namespace), *selector), effect


def _counted_by(term: Field, namespace: str, labels: dict[str, str]) -> Selector:
    """A key that only its running pods have, as pod-template-hash, leaves a check pod out."""
    keys = (key.text() for key in term["matchLabelKeys"])
    same = (Requirement(key, (labels[key],) if key in labels else ()) for key in keys)
    namespaces = [each.text() for each in term["namespaces"]] or [namespace]
    place = _within(*namespaces) if term["namespaceSelector"].value is None else ()
    return (*place, *read_selector(term["labelSelector"]), *same)


def _of_scheduler(workload: Manifest) -> _Effects:
    template = workload.pod_template()
    spec, labels = template["spec"], template["metadata"]["labels"].labels()
    spreads = spec["topologySpreadConstraints"]
    terms = {
        "anti-affinity": list(spec["affinity"]["podAntiAffinity"][_REQUIRED]),
        "topology spread": [s for s in spreads if s["whenUnsatisfiable"].value == "DoNotSchedule"],
    }
    for what, found in terms.items():
        effect = f"The {what} of {workload.title} would count a check pod, and could hold pods back"
        for term in (each for each in found if each["labelSelector"].value is not None):
            yield _counted_by(term, workload.namespace, labels), effect


class Controllers:
    def __init__(self, manifests: Sequence[Manifest]) -> None:
        workloads = {(m.namespace, m.kind, m.name): m for m in manifests if m.kind in POD_PATHS}
        effects: list[tuple[Selector, str]] = []
        for each in manifests:
            if each.kind == "PodDisruptionBudget":
                effects += _of_budget(each)
            elif each.kind == "HorizontalPodAutoscaler":
                effects += _of_autoscaler(each, workloads)
            elif each.kind in POD_PATHS and not each["metadata"]["ownerReferences"]:
                effects += _of_scheduler(each)
        self._effects = SelectorIndex(effects)

    def reason_to_skip(self, pod: Pod) -> str | None:
        for effect in self._effects.matching(pod.identity({})):
            return (
                f"{effect}. Check it from its entrypoint or an init container, or with"
                " `rawprobe verify --copy`; or give --ignore-controllers."
            )
        return None
