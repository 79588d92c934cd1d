"""What Cilium's policies permit and deny."""

import pytest
from kubernetes.manifests import cilium_policy, labelled, network_policy, to_block, workload


def ports(*numbers, protocol="TCP", **more):
    listed = [{"port": str(number), "protocol": protocol} for number in numbers]
    return {"toPorts": [{"ports": listed, **more}]}


@pytest.mark.parametrize(
    ("rule", "only", "note"),
    [
        ({"toFQDNs": [{"matchName": "a.example."}], **ports(443)}, ["a.example:443"], None),
        ({"toFQDNs": [{"matchPattern": "**.a.example"}]}, ["*.a.example"], None),
        ({"toFQDNs": [{"matchPattern": "*.a.example"}]}, ["*.a.example"], "is widened"),
        ({"toFQDNs": [{"matchPattern": "s3.*-1.a.example"}]}, ["*.a.example"], "is widened"),
        ({"toFQDNs": [{"matchPattern": "*"}]}, [], "the names that match *"),
        (
            {"toCIDR": ["198.18.0.9/32"], **ports(53, protocol="ANY")},
            ["198.18.0.9:53", "198.18.0.9:53/udp"],
            "lookups",
        ),
        ({"toCIDR": ["198.18.0.9"], **ports(0)}, ["198.18.0.9:1-65535"], None),
        (
            {"toCIDR": ["198.18.0.9/32"], **ports(80, rules={"http": [{"method": "GET"}]})},
            ["198.18.0.9:80"],
            "toPorts.rules cannot be carried over",
        ),
        ({"toCIDR": ["198.18.0.9/32"], "icmps": [{"fields": [{"type": 8}]}]}, [], "its icmps"),
        ({"toEntities": ["world-ipv4"], **ports(443)}, ["0.0.0.0/0:443"], None),
        ({"toEntities": ["kube-apiserver"]}, [], "the entity kube-apiserver"),
        ({"toCIDRSet": [{"cidrGroupRef": "vpn"}]}, [], "a CiliumCIDRGroup"),
        ({"toServices": [{"k8sService": {"serviceName": "x"}}]}, [], "its toServices"),
        (ports(443), ["0.0.0.0/0:443", "::/0:443"], None),
        ({}, [], None),
    ],
)
def test_what_a_rule_permits(rule, only, note, imported):
    result = imported(cilium_policy(rule))
    assert result[:2] == (only, [])
    assert [note in each for each in result.notes] == ([True] if note else [])


def test_an_exception_is_denied(imported):
    rule = {"toCIDRSet": [{"cidr": "198.18.0.0/23", "except": ["198.18.1.0/24"]}], **ports(443)}
    assert imported(cilium_policy(rule))[:2] == (["198.18.0.0/24:443"], ["198.18.1.0/24:443"])


def test_a_deny_rule_wins_over_a_network_policy(imported):
    denial = cilium_policy(egressDeny=[{"toCIDR": ["198.18.1.0/24"], **ports(443)}])
    result = imported(denial, network_policy(to_block("198.18.0.0/23", ports=[443])))
    assert result[:2] == (["198.18.0.0/24:443"], ["198.18.1.0/24:443"])


def test_without_default_deny_the_rest_stays_open(imported):
    denied = [{"toCIDR": ["198.18.0.9/32"], **ports(443)}]
    result = imported(cilium_policy(egressDeny=denied, enableDefaultDeny={"egress": False}))
    assert "::/0" in result.only
    assert result.deny == ["198.18.0.9:443"]


def test_a_clusterwide_policy_selects_by_namespace_and_service_account(imported):
    chosen = {"k8s:io.kubernetes.pod.namespace": "b", "io.cilium.k8s.policy.serviceaccount": "ci"}
    wide = {"kind": "CiliumClusterwideNetworkPolicy"}
    objects = [
        cilium_policy({}, title="all", **wide),
        cilium_policy(
            {"toCIDR": ["198.18.0.9/32"]}, title="ci", endpointSelector=labelled(**chosen), **wide
        ),
        workload("Deployment", "runner", spec={"serviceAccountName": "ci"}),
        workload("Deployment", "web"),
    ]
    pods = "b,deployment/runner", "a,deployment/runner", "b,deployment/web"
    assert [imported(*objects, pod=pod).only for pod in pods] == [["198.18.0.9"], [], []]
