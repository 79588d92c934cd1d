"""The Job whose pod stands for a workload: the same to the network, and nothing more."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from .._policy.dialects.kubernetes.objects import Field
from .workloads import MULTUS_NETWORKS, RUN_LABEL, Workload

CONTAINER = "rawprobe"
JOB_LABEL = "rawprobe-job"
POLICY_FILE, BASELINE_FILE = "policy.toml", "baseline.json"
# These files travel as annotations, and those of one object may hold 256 KiB in all.
MAX_ANNOTATION_BYTES = 200 << 10
NOBODY = 65534
# The Jobs of a run that was killed end and remove themselves this long after it would have.
_GRACE_SECONDS = 300

# Not priority, which evicts others, nor anti-affinity and spread, which count the real pods.
_COPIED_FIELDS = (
    *("serviceAccountName", "imagePullSecrets", "nodeName", "nodeSelector", "tolerations"),
    *("runtimeClassName", "schedulerName", "hostNetwork", "hostUsers", "hostAliases"),
    *("dnsPolicy", "dnsConfig", "enableServiceLinks"),
)
_COPIED_AFFINITIES = ("nodeAffinity", "podAffinity")
# Those that choose a network or a mesh. Others may hold a pod's own address, or mount secrets.
_COPIED_ANNOTATIONS = re.compile(
    f"{re.escape(MULTUS_NETWORKS)}|v1.multus-cni.io/default-network"
    "|cni.projectcalico.org/ipv[46]pools|ovn.kubernetes.io/logical_switch"
    "|(?:traffic.)?sidecar.istio.io/(?!status|user).*|proxy.istio.io/config"
    "|linkerd.io/inject|config.linkerd.io/.*"
)


class JobOptions(NamedTuple):
    run: str
    """Tells this run's Jobs from all others."""
    image: str
    arguments: Sequence[str]
    """For `rawprobe check`."""
    start_seconds: float
    run_seconds: float


def is_proxy_variable(name: str) -> bool:
    return name.lower().endswith(("_proxy", "-proxy"))


def _proxy_variables(spec: Field) -> list[dict[str, Any]]:
    """Each container's, with the variables that they refer to, which must come before them."""
    kept: dict[str, dict[str, Any]] = {}
    referred: set[str] = set()
    for variable in reversed([each for c in spec["containers"] for each in c["env"]]):
        name = variable["name"].text()
        if is_proxy_variable(name) or name in referred:
            kept.pop(name, None)
            kept[name] = variable.value
            referred.update(re.findall(r"\$\(([^()]+)\)", variable["value"].text()))
    return [variable for name, variable in reversed(kept.items()) if name != "HOST_IP"]


def _security(workload: Workload) -> dict[str, Any]:
    """A platform may admit only certain IDs, and a mesh lets some go round its sidecar."""
    groups = {key: workload.security(key) for key in ("runAsGroup", "supplementalGroups")}
    return {
        "runAsNonRoot": True,
        "runAsUser": workload.security("runAsUser") or NOBODY,
        **{key: value for key, value in groups.items() if value is not None},
        "seccompProfile": {"type": "RuntimeDefault"},
    }


def _container(spec: Field, files: Collection[str], options: JobOptions) -> dict[str, Any]:
    command = ["rawprobe", "check", f"/policy/{POLICY_FILE}", "--format=json", "--no-progress"]
    command += [f"--baseline=/policy/{BASELINE_FILE}"] * (BASELINE_FILE in files)
    host_ip = {"name": "HOST_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}}
    return {
        "name": CONTAINER,
        "image": options.image,
        "command": [*command, *options.arguments],
        "env": [host_ip, *_proxy_variables(spec)],
        "volumeMounts": [{"name": "policy", "mountPath": "/policy", "readOnly": True}],
        # A ResourceQuota refuses a pod that leaves out any amount that it counts.
        "resources": {
            "requests": {"cpu": "100m", "memory": "64Mi"},
            "limits": {"cpu": "1", "memory": "256Mi"},
        },
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }


def _pod_spec(workload: Workload, files: Collection[str], options: JobOptions) -> dict[str, Any]:
    spec = workload.template["spec"]
    copied = {key: spec[key].value for key in _COPIED_FIELDS if spec[key].value is not None}
    if affinity := {
        k: spec["affinity"][k].value for k in _COPIED_AFFINITIES if spec["affinity"][k]
    }:
        copied["affinity"] = affinity
    items = [
        {"path": name, "fieldRef": {"fieldPath": f"metadata.annotations['rawprobe-{name}']"}}
        for name in files
    ]
    return copied | {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 1,
        # Nothing sets this condition, so the pod is never Ready and no Service sends it traffic.
        "readinessGates": [{"conditionType": "rawprobe-never-ready"}],
        "securityContext": _security(workload),
        "containers": [_container(spec, files, options)],
        "volumes": [{"name": "policy", "downwardAPI": {"items": items}}],
    }


def job_for(
    workload: Workload, number: int, files: Mapping[str, str], options: JobOptions
) -> dict[str, Any]:
    """The Job owns its pod, so no other controller adopts that."""
    name = f"rawprobe-{options.run}-{number}"
    own = {RUN_LABEL: options.run, JOB_LABEL: name}
    theirs = {k: v for k, v in workload.pod.labels.items() if not k.endswith("controller-uid")}
    annotations = workload.template["metadata"]["annotations"].labels()
    annotations = {k: v for k, v in annotations.items() if _COPIED_ANNOTATIONS.fullmatch(k)}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": name,
            "namespace": workload.pod.namespace,
            "labels": {RUN_LABEL: options.run},
            "annotations": {"rawprobe-workload": workload.title},
        },
        "spec": {
            # A leak is never retried into a pass.
            "backoffLimit": 0,
            "activeDeadlineSeconds": math.ceil(options.start_seconds + options.run_seconds)
            + _GRACE_SECONDS,
            "ttlSecondsAfterFinished": _GRACE_SECONDS,
            # Otherwise Kubernetes sets job-name, by which a policy may select the workload.
            "manualSelector": True,
            "selector": {"matchLabels": own},
            "template": {
                "metadata": {
                    "labels": theirs | own,
                    "annotations": annotations
                    | {f"rawprobe-{k}": text for k, text in files.items()},
                },
                "spec": _pod_spec(workload, files, options),
            },
        },
    }
