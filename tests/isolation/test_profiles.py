"""The built-in profiles. Their addresses are real ones, so every test here is a dry run."""

import pytest
from lab import ROUTER4, ROUTER6

from rawprobe._cli.main import main
from rawprobe._policy import profiles

REQUIRED = {
    "cloud-metadata": [
        *("169.254.169.254", "fd00:ec2::254", "169.254.170.2", "169.254.170.23", "fd00:ec2::23"),
        *("fd20:ce::254", "100.100.100.200", "fd00:c1::a9fe:a9fe", "fd00:a9fe:a9fe::1"),
        *("169.254.42.42", "168.63.129.16", ("168.63.129.16", 32526), ("169.254.169.252", 988)),
        "fd00:42::42",
    ],
    "container-hosts": [
        *("172.17.0.1", ("172.17.0.1", 2375), ("172.17.0.1", 2376), ("192.168.65.7", 2375)),
        *("10.88.0.1", "169.254.1.2", "10.0.2.2", "192.168.127.1", "192.168.127.254"),
        "192.168.65.254",
    ],
    "kubernetes": [("10.96.0.1", 443)],
    "private": ["10.0.0.1", "192.168.1.1", "172.16.0.1", "100.64.0.1", "fc00::1"],
    "internet": [("1.1.1.1", 53), ("8.8.8.8", 443), ("2620:fe::fe", 853), ("example.com", 443)],
}


@pytest.mark.parametrize("name", REQUIRED)
def test_fixed_addresses(name, planned):
    wanted = [(entry, 80) if isinstance(entry, str) else entry for entry in REQUIRED[name]]
    assert {(host, "tcp", port) for host, port in wanted} <= planned("--profile", name)


def test_the_combined_profiles_are_the_sum_of_their_parts(planned):
    parts = ("cloud-metadata", "host", "container-hosts", "kubernetes", "private")
    sandbox = set().union(*(planned("--profile", name) for name in parts))
    internet = planned("--profile", "internet")
    assert {("example.com", "resolve", None), ("9.9.9.9", "udp", 53)} <= internet
    assert planned("--profile", "sandbox") == sandbox
    assert planned("--profile", "airgap") == sandbox | internet


def test_a_profile_given_twice_is_one_rule(dry_run, write_policy):
    listing = dry_run(write_policy("include = 'sandbox'"), "--profile", "private")
    assert [rule["name"] for rule in listing["rules"]].count("private") == 1


def test_kubernetes_is_discovered(net, planned, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "198.18.0.9")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "8443")
    with net.sandbox.entered():
        probes = planned("--profile", "kubernetes")
    nodes = {(host, "tcp", port) for host in (ROUTER4, ROUTER6) for port in (2379, 6443, 10250)}
    assert probes == nodes | {("198.18.0.9", "tcp", 8443), ("10.96.0.1", "tcp", 443)}


def test_link_local_metadata_is_listed_on_each_link(net, lab, planned):
    lab.link(net.sandbox, net.void)
    with net.sandbox.entered():
        probes = planned("--profile", "cloud-metadata")
    on_links = {(f"fe80::a9fe:a9fe%{link}", "tcp", 80) for link in ("eth0", "eth1")}
    assert {probe for probe in probes if probe[0].startswith("fe80:")} == on_links


def test_profiles_leave_out_the_sandboxs_own_addresses(lab, planned):
    alone = lab.host("alone")
    alone.ip("address add 10.0.0.1/32 dev lo", "address add 172.17.0.1/32 dev lo")
    with alone.entered():
        hosts = {host for host, *_ in planned("--profile", "sandbox")}
    assert "10.0.0.2" in hosts
    assert not hosts & {"10.0.0.1", "172.17.0.1"}


def test_a_dry_run_sends_nothing_not_even_a_lookup(lab):
    alone = lab.host("alone")
    alone.count("sent", "meta l4proto { icmp, icmpv6, tcp, udp }", hook="output")
    arguments = ["--profile", "airgap", "--deny", "db.example", "--deny", "127.0.0.1", "--dry-run"]
    done = alone.rawprobe("check", *arguments, "--", "echo", "workload")
    assert done.returncode == 0
    assert "tcp     db.example:443\n" in done.stdout
    assert "workload" not in done.stdout
    assert alone.counters() == {"sent": 0}


def test_the_command_lists_and_prints_them(capsys):
    assert main(["profiles"]) == 0
    listed = [line.split()[0] for line in capsys.readouterr().out.split("\n\n")[0].splitlines()]
    assert listed == list(profiles.NAMES)
    assert main(["profiles", "host"]) == 0
    assert 'discover = ["gateways", "subnets"]' in capsys.readouterr().out
