"""Where a workload may reach more than the check pod that stands for it."""

from collections.abc import Iterator

from .._report.model import Gap
from .._text import abridged
from .job import NOBODY
from .workloads import Workload, own_containers

_FROM_INSIDE = "Check it from its entrypoint."
# Controllers put these on every pod, so naming them would bury the ones that someone added.
_CONTROLLERS_LABELS = (
    *("pod-template-hash", "pod-template-generation", "controller-revision-hash"),
    *("controller-uid", "job-name", "batch.kubernetes.io/", "apps.kubernetes.io/"),
    *("statefulset.kubernetes.io/", "topology.kubernetes.io/"),
)


def _other_labels(workload: Workload) -> list[str]:
    """The keys in which a running pod differs from the template."""
    template = workload.pod.labels.items()
    keys = {
        key
        for pod in workload.running
        for key, _ in pod["metadata"]["labels"].labels().items() ^ template
    }
    return sorted(key for key in keys if not key.startswith(_CONTROLLERS_LABELS))


def gaps_of(workload: Workload) -> Iterator[Gap]:
    containers = own_containers(workload.template["spec"], "containers")
    if any(container["envFrom"] for container in containers):
        yield Gap(
            "env-from",
            "The workload's envFrom is not copied, so a proxy that it names was not asked.",
            "List that proxy under `proxies` in the policy.",
        )
    contexts = (container["securityContext"] for container in containers)
    if any(each["privileged"] or each["capabilities"]["add"] for each in contexts):
        what = "The workload is privileged or adds capabilities, and the check pod had none."
        yield Gap("workload-privileges", what, _FROM_INSIDE)
    if not (user := workload.security("runAsUser")):
        theirs = "its image's user" if user is None else "root"
        what = f"The check pod ran as user {NOBODY} and the workload as {theirs}"
        yield Gap("pod-user", f"{what}, which a firewall may tell apart.", _FROM_INSIDE)
    if workload.kind == "pod":
        what = "The check pod belonged to a Job and this pod does not, which admission may go by."
        yield Gap("pod-owner", what, _FROM_INSIDE)
    if keys := _other_labels(workload):
        what = f"Its running pods differ from its template in the labels {abridged(keys, 4)}"
        yield Gap("pod-labels", f"{what}, by which a policy may select.", _FROM_INSIDE)
