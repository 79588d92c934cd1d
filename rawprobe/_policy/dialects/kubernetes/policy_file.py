"""Files of policies, and the choice of the pod whose allow list it gives."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ...._errors import PolicyError
from ...._text import abridged, file_label, printable, quoted
from ..imported import ImportedList
from ..source import Source
from .cluster import Cluster
from .egress import Egress
from .manifest_file import read_manifests
from .objects import POD_PATHS, Manifest
from .policies import is_readable_policy
from .selectors import LABEL_KEY, LABEL_VALUE, NAMESPACE, Pod, describe, matches

_HOW_TO_CHOOSE = "FILE#NAMESPACE,KEY=VALUE or FILE#NAMESPACE,KIND/NAME"


class _Choice(NamedTuple):
    """What follows the # in `kubernetes:FILE#team-a,app=web`."""

    namespace: str
    workload: str
    labels: dict[str, str]


def _parse_choice(text: str) -> _Choice:
    namespace, workload, labels = "", "", {}
    for word in text.split(",") if text else ():
        if label := re.fullmatch(f"({LABEL_KEY})=({LABEL_VALUE})", word):
            labels[label[1]] = label[2]
        elif re.fullmatch("[-a-z0-9]+", word) and not namespace:
            namespace = word
        elif re.fullmatch("[A-Za-z]+/[-a-z0-9.]+", word) and not workload:
            workload = word.lower()
        else:
            raise PolicyError(f"{quoted(text)} does not name one pod; write {_HOW_TO_CHOOSE}")
    return _Choice(namespace, workload, labels)


class PolicyFile:
    """Files and folders of manifests, of which at least one is a policy. They are one set."""

    def __init__(self, *paths: str) -> None:
        self.source = abridged([file_label(path) for path in paths], 3, " and ")
        self.manifests, others = read_manifests(paths)
        self._notes = [f"Not read, as no manifest: {abridged(others, 5)}."] * bool(others)
        if any(each.kind == "Kustomization" for each in self.manifests):
            self._notes.append("No Kustomization is applied; give what `kustomize build` prints.")
        self.policies = list(filter(is_readable_policy, self.manifests))
        if not self.policies:
            kinds = dict.fromkeys(f"{quoted(m.kind)} of {m.group or 'v1'}" for m in self.manifests)
            raise PolicyError(
                f"{self.source} has no NetworkPolicy of networking.k8s.io, CiliumNetworkPolicy or"
                f" ServiceEntry; it holds {printable(abridged(list(kinds), 4)) or 'nothing'}"
            )
        first: dict[str, Manifest] = {}
        for each in (policy for policy in self.policies if policy.name):
            other = first.setdefault(each.title, each)
            if other.owner != each.owner and other.value != each.value:
                raise each.refusal(f"{other.owner} would replace it; give one of the two")
        self._clusters: dict[str, Cluster] = {}

    def cluster(self, namespace: str) -> Cluster:
        """As it would be if the file were applied in that namespace."""
        if namespace not in self._clusters:
            is_whole = {"Pod", "Namespace"} <= {each.kind for each in self.manifests}
            self._clusters[namespace] = Cluster(self.manifests, namespace, has_every_pod=is_whole)
            self._clusters[namespace].notes += self._notes
        return self._clusters[namespace]


def _workload(file: PolicyFile, choice: _Choice) -> Manifest:
    workloads = [
        (f"{each.kind.lower()}/{each.name}", each)
        for each in file.manifests
        if each.kind in POD_PATHS
        and (not choice.namespace or each.namespace in ("", choice.namespace))
    ]
    found = [each for name, each in workloads if name == choice.workload]
    if len(found) > 1:
        raise PolicyError(f"{file.source} has more than one {choice.workload}; name its namespace")
    if not found:
        others = printable(abridged([name for name, _ in workloads], 6)) or "none"
        raise PolicyError(f"{file.source} has no {choice.workload}; its workloads there: {others}")
    return found[0]


def _ambiguous(file: PolicyFile, what: str, choices: Sequence[str]) -> PolicyError:
    return PolicyError(
        f"the policies in {file.source} are for different {what}"
        f" ({printable(abridged(sorted(choices), 6, '; '))}); choose a pod, as in {_HOW_TO_CHOOSE}"
    )


def _sole_namespace(file: PolicyFile) -> str:
    local = [
        each for each in file.policies if each.kind != "ServiceEntry" or each["spec"]["exportTo"]
    ]
    if len(namespaces := {each.namespace for each in local} - {""}) > 1:
        raise _ambiguous(file, "namespaces", list(namespaces))
    return min(namespaces, default="default")


def _egress_of_all(file: PolicyFile, namespace: str) -> Egress:
    """With no pod chosen, the policies of the namespace must all be for the same pods."""
    cluster = file.cluster(namespace)
    identity = cluster.identity(Pod(namespace, {}))
    policies, selectors = [], set()
    for policy in cluster.policies:
        of_namespace = tuple(each for each in policy.selector if each.key == NAMESPACE)
        if matches(of_namespace, identity):
            policies.append(policy)
            selectors.add(describe(tuple(sorted({*policy.selector} - {*of_namespace}))))
    if len(selectors := selectors - {""}) > 1:
        raise _ambiguous(file, "pods", list(selectors))
    egress = Egress(cluster, policies)
    for selector in selectors:
        egress.note(f"This holds for the pods with {selector}")
    return egress


def read(found: ImportedList, *sources: Source) -> None:
    pod = sources[0].choice or ""
    choice, file = _parse_choice(pod), PolicyFile(*(source.file for source in sources))
    if choice.workload:
        workload = _workload(file, choice)
        namespace = choice.namespace or workload.namespace or _sole_namespace(file)
        chosen = Pod.from_template(workload.pod_template(), namespace)
    else:
        chosen = Pod(choice.namespace or _sole_namespace(file), {})
    if choice.workload or choice.labels:
        chosen = chosen._replace(labels={**chosen.labels, **choice.labels})
        egress = Egress.of_pod(file.cluster(chosen.namespace), chosen)
    else:
        egress = _egress_of_all(file, chosen.namespace)
    if not egress.is_restricted and (unread := file.cluster(chosen.namespace).unread):
        raise PolicyError(
            f"{file.source}: {printable(abridged(unread, 3))} is not read, and no other policy"
            f" restricts the egress of {pod or 'a pod'}; name what it denies with --deny"
        )
    if not egress.is_restricted:
        raise PolicyError(
            f"no policy in {file.source} restricts the egress of {pod or 'a pod'}, so it may reach"
            " everything; a NetworkPolicy must select it, and have Egress among its policyTypes"
        )
    found.only.extend(egress.only())
    found.deny.extend(egress.deny())
    found.accept.extend(egress.accept())
    found.notes.extend(printable(f"{file.source}: {note}") for note in egress.notes)
