"""A cluster as some manifests show it: its policies, and the addresses behind a selector."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from ...._intervals import Intervals
from ...rules import Methods
from ...values import Field
from .addresses import read_addresses
from .destinations import Destination, merged
from .objects import Manifest, index_of_services
from .policies import EgressPolicy, EgressRule, egress_policies, is_readable_policy
from .selectors import (
    NAMESPACE,
    NAMESPACE_LABEL,
    NAMESPACE_NAME,
    Pod,
    Selector,
    SelectorIndex,
    matches,
)

ENDED = ("Succeeded", "Failed")
_NAMESPACE_KEYS = (NAMESPACE, NAMESPACE_NAME)


class _RunningPod(NamedTuple):
    identity: dict[str, str]
    addresses: Intervals
    named_ports: dict[tuple[str, str], int]


def _protocol(port: Field) -> str:
    return (port["protocol"].text() or "TCP").lower()


def _number(port: Field) -> int:
    if type(port.value) is not int or not 1 <= port.value <= 65535:
        raise port.error("must be a port from 1 to 65535")
    return port.value


def _with_ports(methods: Methods, ports: Sequence[tuple[str, int]]) -> Methods:
    tcp, udp = (Intervals.of(n for kind, n in ports if kind == each) for each in ("tcp", "udp"))
    return methods._replace(tcp=methods.tcp | tcp, udp=methods.udp | udp)


def _through(service: Manifest, pod: _RunningPod, methods: Methods) -> Destination:
    """A policy applies after the Service's address and port have become the pod's."""
    spec, open_ports, ports = service["spec"], dict(methods.protocols()), []
    for port in spec["ports"]:
        protocol, target = _protocol(port), port["targetPort"] or port["port"]
        is_named = isinstance(target.value, str)
        number = pod.named_ports.get((protocol, target.value), 0) if is_named else _number(target)
        if number in open_ports.get(protocol, ()):
            ports.append((protocol, _number(port["port"])))
    addresses = [ip for ip in (*spec["clusterIPs"], spec["clusterIP"]) if ip and ip.value != "None"]
    return Destination(read_addresses(addresses), _with_ports(Methods(), ports))


class Cluster:
    """`has_every_pod` if the manifests hold the Pods of all namespaces, and those Namespaces."""

    def __init__(
        self, manifests: Sequence[Manifest], default_namespace: str, has_every_pod: bool
    ) -> None:
        self._has_every_pod = has_every_pod
        self._by_kind: dict[str, list[Manifest]] = defaultdict(list)
        self._resolved: dict[object, list[Destination]] = {}
        self.policies: list[EgressPolicy] = []
        self.unread: list[str] = []
        """The policies of other kinds."""
        for each in manifests:
            if is_readable_policy(each):
                self.policies += egress_policies(each, default_namespace)
            elif re.search("(?i)NetworkPolicy|EgressFirewall|^Sidecar$", each.kind):
                self.unread.append(f"{each.title} of {each.group}")
            elif not each.group:
                self._by_kind[each.kind].append(each)
        self.notes = [f"{title} is not read." for title in self.unread]
        self.namespace_labels = {
            each.name: each["metadata"]["labels"].labels() for each in self._by_kind["Namespace"]
        }

    def identity(self, pod: Pod) -> dict[str, str]:
        return pod.identity(self.namespace_labels.get(pod.namespace, {}))

    @cached_property
    def _pods(self) -> list[_RunningPod]:
        found = []
        for pod in self._by_kind["Pod"]:
            spec, status = pod["spec"], pod["status"]
            ips = [ip for ip in (status["podIP"], *(each["ip"] for each in status["podIPs"])) if ip]
            if ips and not spec["hostNetwork"] and status["phase"].value not in ENDED:
                ports = {
                    (_protocol(port), port["name"].text()): _number(port["containerPort"])
                    for container in (*spec["initContainers"], *spec["containers"])
                    for port in container["ports"]
                }
                identity = self.identity(Pod.from_template(pod, pod.namespace))
                found.append(_RunningPod(identity, read_addresses(ips), ports))
        return found

    @cached_property
    def _pods_by_label(self) -> dict[tuple[str, str], list[_RunningPod]]:
        found = defaultdict(list)
        for pod in self._pods:
            for label in pod.identity.items():
                found[label].append(pod)
        return found

    def _candidates(self, peer: Selector) -> list[_RunningPod]:
        """Those that have the rarest of the labels that it asks for."""
        groups = ([self._pods_by_label[label] for label in sorted(r.labels)] for r in peer)
        rarest = min(filter(None, groups), key=lambda g: sum(map(len, g)), default=[self._pods])
        return [pod for pods in rarest for pod in pods]

    @cached_property
    def _services(self) -> SelectorIndex[Manifest]:
        return index_of_services(self._by_kind["Service"])

    @cached_property
    def _policies(self) -> SelectorIndex[EgressPolicy]:
        return SelectorIndex((policy.selector, policy) for policy in self.policies)

    def policies_for(self, pod: Pod) -> list[EgressPolicy]:
        return self._policies.matching(self.identity(pod))

    @cached_property
    def policies_by_namespace_labels(self) -> list[EgressPolicy]:
        return [
            policy
            for policy in self.policies
            if any(
                r.key.startswith(NAMESPACE_LABEL)
                for r in policy.selector
                if r.key != NAMESPACE_NAME
            )
        ]

    def resolve(self, peer: Selector, rule: EgressRule) -> list[Destination]:
        """The pods that `peer` chooses, and their Services. Nothing if some may be unknown."""
        if (key := (peer, rule.methods, *rule.named_ports)) not in self._resolved:
            self._resolved[key] = merged(self._resolve(peer, rule))
        return self._resolved[key]

    def _resolve(self, peer: Selector, rule: EgressRule) -> Iterator[Destination]:
        in_one = any(
            r.key in _NAMESPACE_KEYS and len(r.values) == 1 and not r.is_negated for r in peer
        )
        for pod in self._candidates(peer) if in_one or self._has_every_pod else ():
            if matches(peer, pod.identity):
                named = [(k[0], n) for k, n in pod.named_ports.items() if k in rule.named_ports]
                methods = _with_ports(rule.methods, named)
                yield Destination(pod.addresses, methods)
                for service in self._services.matching(pod.identity):
                    yield _through(service, pod, methods)
