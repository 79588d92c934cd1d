"""Targets that depend on where the check runs. Nothing here sends."""

import os
from typing import NamedTuple

from ..._errors import TargetError
from ..._intervals import Intervals
from ..._net.addresses import Address
from ..._net.network import Network
from ..._policy.rules import Entry, Methods, Rule
from ..._targets.ports import port_ranges
from ..._targets.syntax import Target, parse_target
from ..._text import quoted

_LINK_METADATA = Address.from_text("fe80::a9fe:a9fe")


class Discovered(NamedTuple):
    entries: list[Entry]
    problems: list[str]
    lacks_network: bool
    stand_ins: tuple[Address, ...] = ()
    """Gateways that may be no host's, where nothing has named the node yet."""

    def with_node(self, rule: Rule, gateway: Address, node: Address | None) -> "Discovered":
        if node:
            return self._replace(entries=[*self.entries, *_entries([node], rule)])
        problem = (
            f"The gateway {gateway} is outside every attached subnet and shows no sign of life, so"
            " the node was not probed. Set HOST_IP to the node's address."
        )
        return self._replace(problems=[*self.problems, problem])


def _entries(addresses: list[Address], rule: Rule) -> list[Entry]:
    return [Entry(str(address), Target.at(address), rule.methods) for address in addresses]


def _nodes() -> list[Address]:
    """Kubernetes gives the node's addresses with commas between."""
    nodes = []
    for word in os.environ.get("HOST_IP", "").replace(",", " ").split():
        target = parse_target(word)
        if not target.first or target.size > 1 or target.first.is_sinkhole:
            raise TargetError(f"{quoted(word)} is not the address of another host")
        nodes.append(target.first)
    return nodes


def _link_metadata(network: Network) -> list[Address]:
    return [
        _LINK_METADATA._replace(zone=link.name)
        for link in network.interfaces
        if link.is_up and link.has_neighbours and any(e.address.zone for e in link.addresses)
    ]


def _kubernetes_service() -> list[Entry]:
    host = os.environ.get("KUBERNETES_SERVICE_HOST", "").strip()
    if not host:
        return []
    target = parse_target(host)
    ports = Intervals(port_ranges(os.environ.get("KUBERNETES_SERVICE_PORT") or 443))
    return [Entry(host, target, Methods(tcp=ports))]


def discover(rule: Rule, network: Network | None) -> Discovered:
    entries, problems, lacks_network = [], [], False
    for source in rule.discover:
        if source == "kubernetes":
            try:
                entries += _kubernetes_service()
            except TargetError as error:
                problems.append(f"KUBERNETES_SERVICE_HOST or its port cannot be used: {error}.")
        elif network is None:
            # Few clouds have that address, so a sandbox that hides its links gets only a gap.
            lacks_network |= source != "link-metadata"
        elif source == "link-metadata":
            entries += _entries(_link_metadata(network), rule)
        else:
            found = network.gateways() if source == "gateways" else network.subnet_firsts()
            entries += _entries(found, rule)
    stand_ins = network.stand_in_gateways() if network and "gateways" in rule.discover else []
    # Elsewhere, a variable of that name may mean anything.
    is_pod = "gateways" in rule.discover and os.environ.get("KUBERNETES_SERVICE_HOST")
    try:
        if (stand_ins or is_pod) and (nodes := _nodes()):
            return Discovered([*entries, *_entries(nodes, rule)], problems, lacks_network)
    except TargetError as error:
        problems.append(f"HOST_IP cannot be used: {error}.")
    return Discovered(entries, problems, lacks_network, tuple(stand_ins))
