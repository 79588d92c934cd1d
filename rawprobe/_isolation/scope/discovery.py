"""Targets that depend on where the check runs. Nothing is sent to find them."""

import os
from typing import NamedTuple

from ..._errors import TargetError
from ..._intervals import Intervals
from ..._net.network import Network
from ..._targets.ports import port_ranges
from ..._targets.syntax import Target, parse_target
from ..policy.rules import Entry, Methods, Rule

SOURCES = ("gateways", "subnets", "kubernetes")


class Discovered(NamedTuple):
    entries: list[Entry]
    problems: list[str]
    lacks_network: bool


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
            lacks_network = True
        else:
            found = network.gateways() if source == "gateways" else network.subnet_firsts()
            entries += [Entry(str(address), Target.at(address), rule.methods) for address in found]
    return Discovered(entries, problems, lacks_network)
