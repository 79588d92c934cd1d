"""The egress side of NetworkPolicy, CiliumNetworkPolicy and ServiceEntry, in one form. No I/O."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ...._intervals import Intervals
from ...._text import quoted
from ...rules import EVERY_METHOD, Methods
from ...values import Field
from .addresses import EVERYWHERE, read_addresses
from .objects import Manifest
from .selectors import (
    NAMESPACE,
    NAMESPACE_LABEL,
    Pod,
    Requirement,
    Selector,
    equal_to,
    matches,
    read_selector,
)

_CILIUM_KINDS = ("CiliumNetworkPolicy", "CiliumClusterwideNetworkPolicy")
_CILIUM_SPEC_KEYS = (
    *("endpointSelector", "nodeSelector", "egress", "egressDeny", "ingress", "ingressDeny"),
    *("enableDefaultDeny", "description", "labels", "log"),
)
_CILIUM_UNRESOLVED = ("toServices", "toGroups", "toNodes")
_CILIUM_DESTINATIONS = (
    *("toCIDR", "toCIDRSet", "toFQDNs", "toEndpoints", "toEntities"),
    *_CILIUM_UNRESOLVED,
)
_CILIUM_CONDITIONS = ("toRequires", "authentication")
_CILIUM_LAYER_7 = ("rules", "serverNames", "listener", "terminatingTLS", "originatingTLS")
_WORLD = {
    "all": EVERYWHERE,
    "world": EVERYWHERE,
    "world-ipv4": Intervals(EVERYWHERE.ranges[:1]),
    "world-ipv6": Intervals(EVERYWHERE.ranges[1:]),
}
_CLUSTER_DNS = Pod("kube-system", {"k8s-app": "kube-dns"}).identity({})
_FEW_PORTS = 100


@dataclass
class EgressRule:
    """Destinations, each on the same ports."""

    blocks: list[Intervals] = field(default_factory=list)
    """Without their exceptions."""
    exceptions: list[Intervals] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    peers: list[Selector] = field(default_factory=list)
    unresolved: list[str] = field(default_factory=list)
    """Destinations whose addresses no manifest gives."""
    methods: Methods = EVERY_METHOD
    named_ports: list[tuple[str, str]] = field(default_factory=list)
    """Each as protocol and name."""
    notes: list[str] = field(default_factory=list)
    limits_lookups: bool = False
    """Whether it names the only names that may be looked up."""

    def covers_lookups(self) -> bool:
        """Whether it is for port 53 of a nameserver, or for all ports of the cluster's."""
        if ("udp", "dns") not in self.named_ports and 53 not in self.methods.udp:
            return False
        if self.methods.udp.size < _FEW_PORTS:
            return any((*self.blocks, *self.unresolved)) or bool(self.peers)
        is_anywhere = any(not _WORLD["world-ipv4"] - block for block in self.blocks)
        is_cluster = "the entity cluster" in self.unresolved
        return is_anywhere or is_cluster or any(matches(peer, _CLUSTER_DNS) for peer in self.peers)

    def add_block(self, block: Field) -> None:
        whole, holes = read_addresses([block["cidr"]]), read_addresses(block["except"])
        self.blocks.append(whole - holes)
        self.exceptions.append(whole & holes)

    def set_ports(self, ports: Iterable[Field], default_protocol: str) -> None:
        ranges: dict[str, list[tuple[int, int]]] = {"tcp": [], "udp": []}
        for port in ports:
            port.having_only(("port", "endPort", "protocol"))
            protocol = (port["protocol"].text() or default_protocol).lower()
            if protocol not in (*ranges, "any", "sctp"):
                raise port["protocol"].error(f"must be TCP, UDP or SCTP, not {quoted(protocol)}")
            if protocol == "sctp":
                self.notes.append("its SCTP ports are left out, as rawprobe sends no SCTP")
            name = port["port"].literal() if isinstance(port["port"].value, str) else ""
            for each in (kind for kind in ranges if protocol in (kind, "any")):
                if re.search("[a-z]", name):
                    self.named_ports.append((each, name))
                else:
                    ranges[each].append(_port_range(port))
        self.methods = Methods(tcp=Intervals(ranges["tcp"]), udp=Intervals(ranges["udp"]))


@dataclass
class EgressPolicy:
    title: str
    selector: Selector
    isolates: bool
    """Whether it denies whatever no policy allows."""
    allows: list[EgressRule]
    denies: list[EgressRule] = field(default_factory=list)


def _port_number(number: Field) -> int:
    text = str(number.value or 0)
    if not re.fullmatch("[0-9]{1,5}", text) or int(text) > 65535:
        raise number.error(f"must be a port from 1 to 65535, not {quoted(number.value)}")
    return int(text)


def _port_range(port: Field) -> tuple[int, int]:
    """No port is every port, and so is Cilium's port 0."""
    first, last = _port_number(port["port"]), _port_number(port["endPort"])
    if last and not 0 < first <= last:
        raise port["endPort"].error("needs a `port` that is no higher")
    return (first, last or first) if first else (1, 65535)


def _rule(source: Field, in_namespace: Selector) -> EgressRule:
    rule = EgressRule()
    if ports := list(source.having_only(("to", "ports"))["ports"]):
        rule.set_ports(ports, "TCP")
    if not (peers := list(source["to"])):
        rule.blocks.append(EVERYWHERE)
        rule.peers += [()] * bool(rule.named_ports)
    for peer in peers:
        peer.having_only(("ipBlock", "podSelector", "namespaceSelector"))
        block, pods, namespaces = peer["ipBlock"], peer["podSelector"], peer["namespaceSelector"]
        if (block.value is None) == (pods.value is None and namespaces.value is None):
            raise peer.error("needs either an ipBlock or selectors")
        if block.value is not None:
            rule.add_block(block.having_only(("cidr", "except")))
        elif namespaces.value is None:
            rule.peers.append(in_namespace + read_selector(pods))
        else:
            rule.peers.append(read_selector(namespaces, NAMESPACE_LABEL) + read_selector(pods))
    return rule


def _network_policy(manifest: Manifest, in_namespace: Selector) -> Iterator[EgressPolicy]:
    spec = manifest["spec"].having_only(("podSelector", "policyTypes", "ingress", "egress"))
    for kind in spec["policyTypes"]:
        if kind.text() not in ("Ingress", "Egress"):
            raise kind.error(f"must be Ingress or Egress, not {quoted(kind.value)}")
    rules = [_rule(rule, in_namespace) for rule in spec["egress"]]
    if "Egress" in spec["policyTypes"].value if spec["policyTypes"] else rules:
        selector = in_namespace + read_selector(spec["podSelector"])
        yield EgressPolicy(manifest.title, selector, True, rules)


def _add_fqdn(rule: EgressRule, fqdn: Field) -> None:
    fqdn.having_only(("matchName", "matchPattern"))
    if not (pattern := (fqdn["matchName"].literal() or fqdn["matchPattern"].literal()).rstrip(".")):
        raise fqdn.error("needs a matchName or a matchPattern")
    domain = pattern.rpartition("*")[2].partition(".")[2]
    if "*" not in pattern:
        rule.names.append(pattern)
    elif not domain:
        rule.unresolved.append(f"the names that match {pattern}")
    else:
        rule.names.append(f"*.{domain}")
        if pattern != f"**.{domain}":
            rule.notes.append(f"{pattern} is widened to every name below {domain}, at any depth")


def _cilium_rule(source: Field, in_namespace: Selector) -> EgressRule:
    source.having_only((*_CILIUM_DESTINATIONS, *_CILIUM_CONDITIONS, "toPorts", "icmps"))
    rule = EgressRule(blocks=[read_addresses(source["toCIDR"])])
    groups = [group.having_only(("ports", *_CILIUM_LAYER_7)) for group in source["toPorts"]]
    if source["icmps"] or (groups and all(group["ports"] for group in groups)):
        rule.set_ports((port for group in groups for port in group["ports"]), "ANY")
    ignored = [key for key in (*_CILIUM_CONDITIONS, "icmps") if source[key]]
    ignored += [f"toPorts.{key}" for key in _CILIUM_LAYER_7 if any(group[key] for group in groups)]
    rule.notes += [f"its {key} cannot be carried over" for key in ignored]
    lookups = [name["matchPattern"].text() for group in groups for name in group["rules"]["dns"]]
    rule.limits_lookups = bool(lookups) and "*" not in lookups

    for block in source["toCIDRSet"]:
        block.having_only(("cidr", "except", "cidrGroupRef", "cidrGroupSelector"))
        if block["cidr"]:
            rule.add_block(block)
        else:
            rule.unresolved.append("a CiliumCIDRGroup")
    for fqdn in source["toFQDNs"]:
        _add_fqdn(rule, fqdn)
    for selector in map(read_selector, source["toEndpoints"]):
        names_one = any(each.key.startswith((NAMESPACE, NAMESPACE_LABEL)) for each in selector)
        rule.peers.append(selector if names_one else in_namespace + selector)
    for entity in (each.text() for each in source["toEntities"]):
        if entity in _WORLD:
            rule.blocks.append(_WORLD[entity])
        elif entity != "none":
            rule.unresolved.append(f"the entity {entity}")
    rule.unresolved += [f"its {key}" for key in _CILIUM_UNRESOLVED if source[key]]
    # Ports alone hold for every destination. An empty rule, unlike a NetworkPolicy's, has none.
    if groups and all(source[key].value is None for key in _CILIUM_DESTINATIONS):
        rule.blocks.append(EVERYWHERE)
    return rule


def _cilium_policies(manifest: Manifest, in_namespace: Selector) -> Iterator[EgressPolicy]:
    for spec in (manifest["spec"], *manifest["specs"]):
        spec.having_only(_CILIUM_SPEC_KEYS)
        allows = [_cilium_rule(rule, in_namespace) for rule in spec["egress"]]
        denies = [_cilium_rule(rule, in_namespace) for rule in spec["egressDeny"]]
        # One with a nodeSelector is for nodes, and selects no pod.
        if (allows or denies) and spec["nodeSelector"].value is None:
            selector = in_namespace + read_selector(spec["endpointSelector"])
            isolates = spec["enableDefaultDeny"]["egress"].flag(default=True)
            yield EgressPolicy(manifest.title, selector, isolates, allows, denies)


def _service_entry(manifest: Manifest, namespace: str) -> Iterator[EgressPolicy]:
    spec, rule = manifest["spec"], EgressRule()
    numbers = [_port_number(port["number"]) for port in spec["ports"]]
    rule.methods = Methods(tcp=Intervals.of(filter(None, numbers)))
    rule.names = [host.literal() for host in spec["hosts"]]
    rule.blocks = [read_addresses(spec["addresses"])]
    rule.notes.append(
        "it holds only where Istio's outboundTrafficPolicy is REGISTRY_ONLY, and is taken as"
        " permitted whatever a network policy says"
    )
    seen_from = [each.text() for each in spec["exportTo"]] or ["*"]
    namespaces = tuple(namespace if each == "." else each for each in seen_from)
    selector = () if "*" in seen_from else (Requirement(NAMESPACE, namespaces),)
    yield EgressPolicy(manifest.title, selector, True, [rule])


def is_readable_policy(manifest: Manifest) -> bool:
    """Calico and Antrea each have a NetworkPolicy too, in a group of their own."""
    is_standard = manifest.group in ("networking.k8s.io", "extensions", "")
    is_istio = (manifest.kind, manifest.group) == ("ServiceEntry", "networking.istio.io")
    return (
        is_istio
        or manifest.kind in _CILIUM_KINDS
        or (manifest.kind == "NetworkPolicy" and is_standard)
    )


def egress_policies(manifest: Manifest, default_namespace: str) -> Iterator[EgressPolicy]:
    """Of one that `is_readable_policy`. There are none if it is for ingress alone."""
    manifest.having_only(("apiVersion", "kind", "metadata", "spec", "specs", "status"))
    namespace = manifest.namespace or default_namespace
    in_namespace = equal_to({NAMESPACE: namespace})
    if manifest.kind == "ServiceEntry":
        return _service_entry(manifest, namespace)
    if manifest.kind == "NetworkPolicy":
        return _network_policy(manifest, in_namespace)
    return _cilium_policies(manifest, () if "Clusterwide" in manifest.kind else in_namespace)
