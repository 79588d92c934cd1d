"""The `kubernetes` dialect against network-config-analyzer, on generated policies.

Both give what each pod may reach, as ports for each address. They are compared at the ends of
every range that either one names, and just beyond, which decides all the other addresses.
"""

import ipaddress
import random
import re
import subprocess

import pytest
from cluster.control_plane import FOLDER
from kubernetes.manifests import as_list, manifest, network_policy, pod_spec, to_block, workload

from rawprobe import PolicyError
from rawprobe._intervals import Intervals
from rawprobe._policy.dialects import read_allow_list
from rawprobe._policy.rules import EVERY_METHOD
from rawprobe._policy.specs import parse_spec

NAMESPACES = ("a", "b", "c")
LABELS = {"app": ("web", "db", "job"), "tier": ("gold", "free")}
# Plugins differ on whether an ipBlock covers pods, so no block here holds one.
POD_RANGE = ipaddress.ip_network("198.19.0.0/24")
BLOCKS = ("198.18.0.0/22", "203.0.113.0/24", "2001:db8::/46")
PORTS = (22, 53, 80, 443, 8080, 8085)
OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
EVERY_PORT = {"tcp": EVERY_METHOD.tcp, "udp": EVERY_METHOD.udp}
SEEDS = range(20)
# It is slow to load, and keeps state between runs, so each file gets a fork.
ANALYZE = """
import os, sys
from nca.nca_cli import nca_main
for path in sys.argv[1:]:
    if not os.fork():
        options = ["--print_ipv6", "-o", "txt_no_fw_rules", "-f", f"{path}.txt"]
        os._exit(nca_main(["--connectivity", "-r", path, *options]))
    assert os.wait()[1] == 0, path
"""


def some_labels(rng):
    return {key: rng.choice(values) for key, values in LABELS.items() if rng.random() < 0.7}


def a_selector(rng, operators=OPERATORS):
    key = rng.choice(list(LABELS))
    operator = rng.choice(operators)
    values = {"values": rng.sample(LABELS[key], rng.randint(1, 2))} if "In" in operator else {}
    expression = {"matchExpressions": [{"key": key, "operator": operator, **values}]}
    equality = {"matchLabels": {(other := rng.choice(list(LABELS))): rng.choice(LABELS[other])}}
    return rng.choice([{}, {}, equality, expression, equality | expression])


def part_of(rng, block, least):
    return rng.choice(list(block.subnets(rng.randint(least, 3))))


def a_peer(rng):
    if rng.random() < 0.6:
        block = part_of(rng, ipaddress.ip_network(rng.choice(BLOCKS)), 0)
        holes = [str(part_of(rng, block, 1)) for _ in range(rng.randint(0, 2))]
        return to_block(str(block), *holes)["to"][0]
    if rng.random() < 0.6:
        return {rng.choice(["podSelector", "namespaceSelector"]): a_selector(rng)}
    # With Exists or DoesNotExist, the analyzer wrongly looks in the policy's namespace alone.
    return {"namespaceSelector": a_selector(rng), "podSelector": a_selector(rng, OPERATORS[:2])}


def a_port(rng):
    port = rng.choice(PORTS)
    protocol = rng.choice([{}, {"protocol": "TCP"}, {"protocol": "UDP"}])
    forms = [{"port": port}, {"port": port}, {"port": port, "endPort": port + rng.randint(1, 40)}]
    return rng.choice([*forms, {"protocol": "UDP"}]) | protocol


def a_rule(rng):
    peers = [a_peer(rng) for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 3, 3]))]
    ports = [a_port(rng) for _ in range(rng.randint(0, 2))]
    if peers and not any("ipBlock" in peer for peer in peers) and rng.random() < 0.5:
        ports.append({"port": "http"})
    return {key: value for key, value in {"to": peers, "ports": ports}.items() if value}


def a_cluster(seed):
    """Returns its objects, and the address of each pod."""
    rng, objects, addresses = random.Random(seed), [], {}
    for namespace in NAMESPACES:
        objects.append(manifest("v1", "Namespace", namespace, some_labels(rng)))
        for number in range(3):
            title = f"{namespace}/pod{number}"
            addresses[title] = address = POD_RANGE[2 * len(addresses) + 1]
            ports = [{"name": "http", "containerPort": rng.choice(PORTS), "protocol": "TCP"}]
            labels, spec = some_labels(rng) | {"name": f"pod{number}"}, pod_spec({"ports": ports})
            objects.append(workload("Pod", title, labels, spec, status={"podIP": str(address)}))
        for number in range(3):
            rules = [a_rule(rng) for _ in range(rng.randint(0, 3))]
            # Unlike the API server, the analyzer takes `egress: []` to imply the type.
            types = () if rules and rng.random() < 0.4 else ["Egress"]
            title, pods = f"{namespace}/policy{number}", a_selector(rng)
            objects.append(network_policy(*rules, title=title, pods=pods, types=types))
            # The analyzer gives what both ends allow, and the dialect is about one end.
            objects[-1]["spec"] |= {} if types else {"ingress": [{}]}
    return objects, addresses


def analyzers_ports(text):
    if text == "All connections":
        return EVERY_PORT
    found = {"tcp": [], "udp": []}
    for part in re.findall(r"\{([^}]*)\}", text):
        protocols, ports = re.fullmatch(
            "protocols:([A-Z, ]+?)(?:,dst_ports:([-0-9,]+))?", part
        ).groups()
        ranges = [re.findall("[0-9]+", each) for each in (ports or "1-65535").split(",")]
        for protocol in re.findall("[a-z]+", protocols.lower()):
            found[protocol] += [(int(ends[0]), int(ends[-1])) for ends in ranges]
    assert any(found.values()), text
    return {protocol: Intervals(ranges) for protocol, ranges in found.items()}


@pytest.fixture(scope="module")
def analyzed_files(tmp_path_factory):
    """A file for each seed, and beside it what the analyzer says of it."""
    folder = tmp_path_factory.mktemp("analyzed")
    paths = [folder / f"{seed}.json" for seed in SEEDS]
    for seed, path in enumerate(paths):
        path.write_text(as_list(a_cluster(seed)[0]))
    argv = [FOLDER / "analyzer/bin/python", "-c", ANALYZE, *paths]
    subprocess.run(argv, check=True, timeout=600)
    return paths


def analyzed(path, addresses):
    """For each pod: (first address, last address, ports by protocol)."""
    output = path.with_name(f"{path.name}.txt").read_text()
    found = {title: [] for title in addresses}
    for source, target, ports in re.findall(r"(?m)^(\S+)\[Pod\] => (\S+) : (.*)", output):
        pod = addresses.get(target.removesuffix("[Pod]"))
        ends = [pod] if pod else [ipaddress.ip_address(end) for end in target.split("-")]
        found[source].append((ends[0], ends[-1], analyzers_ports(ports)))
    return found


def as_ranges(specs):
    for _, target, methods in (parse_spec(spec, EVERY_METHOD) for spec in specs):
        first = ipaddress.ip_address(str(target.first))
        yield first, first + (target.size - 1), {"tcp": methods.tcp, "udp": methods.udp}


def ports_at(address, ranges, protocol):
    return Intervals(
        ends
        for first, last, ports in ranges
        if first.version == address.version and first <= address <= last
        for ends in ports[protocol].ranges
    )


def edges(ranges):
    for first, last, _ in ranges:
        yield from (first, last)
        yield from [first - 1] if int(first) else []
        yield from [last + 1] if int(last) + 1 < 1 << last.max_prefixlen else []


@pytest.mark.parametrize("seed", SEEDS)
def test_the_dialect_agrees_with_the_analyzer(seed, analyzed_files):
    path, addresses = analyzed_files[seed], a_cluster(seed)[1]
    restricted = 0
    for title, theirs in analyzed(path, addresses).items():
        try:
            only, deny, *_ = read_allow_list(f"kubernetes:{path}#{title.replace('/', ',pod/')}")
            restricted += 1
        except PolicyError as error:
            if "may reach everything" not in str(error):
                raise
            only, deny = ["0.0.0.0/0", "::/0"], []
        ours, denied = list(as_ranges(only)), list(as_ranges(deny))
        outside = {edge for edge in edges([*ours, *denied, *theirs]) if edge not in POD_RANGE}
        for address in outside | set(addresses.values()) - {addresses[title]}:
            # The analyzer's "every address" does not stand for pods, which have lines of their own.
            lines = [each for each in theirs if each[0] == each[1] or address not in POD_RANGE]
            for protocol in EVERY_PORT:
                allowed = ports_at(address, lines, protocol)
                assert ports_at(address, ours, protocol) == allowed, (title, address, protocol)
                assert not ports_at(address, denied, protocol) & allowed, (title, address, protocol)
    assert restricted


def test_the_api_server_gives_empty_egress_rules_no_type(cluster):
    cluster.create(network_policy(title="untyped/empty", types=()))
    (policy,) = cluster.plane.items("/apis/networking.k8s.io/v1/namespaces/untyped/networkpolicies")
    assert policy["spec"]["policyTypes"] == ["Ingress"]
