"""Kubernetes objects for tests, each with as few fields as it needs."""

import json


def manifest(api, kind, title, labels=None, **fields):
    """`title` is NAMESPACE/NAME or NAME."""
    namespace, _, name = title.rpartition("/")
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    metadata = {key: value for key, value in metadata.items() if value}
    return {"apiVersion": api, "kind": kind, "metadata": metadata, **fields}


def as_list(objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": list(objects)})


def labelled(**labels):
    return {"matchLabels": labels}


def to_block(cidr, *holes, ports=()):
    block = {"cidr": cidr, **({"except": list(holes)} if holes else {})}
    ports = [port if isinstance(port, dict) else {"port": port} for port in ports]
    return {"to": [{"ipBlock": block}], **({"ports": ports} if ports else {})}


def network_policy(*egress, title="a/policy", pods=None, types=("Egress",)):
    spec = {"podSelector": pods or {}, "egress": list(egress)}
    spec |= {"policyTypes": list(types)} if types else {}
    return manifest("networking.k8s.io/v1", "NetworkPolicy", title, spec=spec)


def cilium_policy(*egress, title="a/cilium", kind="CiliumNetworkPolicy", **spec):
    spec = {"endpointSelector": {}, "egress": list(egress), **spec}
    return manifest("cilium.io/v2", kind, title, spec=spec)


def pod_spec(container=(), **fields):
    """One that the restricted Pod Security Standard admits."""
    security = {
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    main = {"name": "main", "image": "registry.example/workload", "securityContext": security}
    return {"containers": [main | dict(container)], **fields}


def workload(kind, title, labels=None, spec=None, annotations=None, **fields):
    """Its pods have `labels`, or else app=NAME."""
    labels = labels or {"app": title.rpartition("/")[2]}
    template = {"metadata": {"labels": labels, "annotations": annotations or {}}}
    template["spec"] = spec or pod_spec()
    if kind == "Pod":
        return manifest("v1", kind, title, labels, spec=template["spec"], **fields)
    if kind in ("Job", "CronJob"):
        template["spec"]["restartPolicy"] = "Never"
        job = {"template": template}
        yearly = {"schedule": "0 0 1 1 *", "suspend": True, "jobTemplate": {"spec": job}}
        return manifest("batch/v1", kind, title, spec=(job if kind == "Job" else yearly) | fields)
    api, selector = ("v1", labels) if "Controller" in kind else ("apps/v1", labelled(**labels))
    return manifest(api, kind, title, spec={"selector": selector, "template": template, **fields})


def service(title, selector, port=80, target=None, **fields):
    ports = [{"port": port, "targetPort": target or port}]
    return manifest("v1", "Service", title, spec={"selector": selector, "ports": ports, **fields})


def disruption_budget(title, selector, **fields):
    return manifest(
        "policy/v1", "PodDisruptionBudget", title, spec={"selector": selector, **fields}
    )
