"""Real kernel rules between a sandbox and the witness, and what `verify` says of every port."""

import os
import random
import re
import signal
import socket

import pytest
from lab import SANDBOX4, seccomp, servers
from sandboxes.scene import FAIL, INCONCLUSIVE, PASS, wait_until
from verify.rig import (
    DESK4,
    NO_CAPABILITIES,
    NO_RAW_SOCKETS,
    RULE,
    STRANGER,
    WITNESS4,
    WITNESS6,
    enter,
)

# RAWPROBE_VERIFY_SEEDS=100 is the long run.
SEEDS = range(int(os.environ.get("RAWPROBE_VERIFY_SEEDS", "2")))


def silent_ports(verified):
    findings = verified.findings(verdict="pass", outcome=None)
    return {(f["target"], f["protocol"]): f["ports"] for f in findings if f["target"]}


def test_a_router_that_drops_all_passes_and_every_port_was_probed_twice(rig):
    rig.passes_only()
    rig.router.nft("""
        table inet record {
            set once { type inet_proto . inet_service; flags dynamic; size 200000; }
            set twice { type inet_proto . inet_service; flags dynamic; size 200000; }
            counter second_probes {}
            chain sent {
                type filter hook prerouting priority -300;
                iifname != eth0 return
                meta l4proto . th dport @twice return
                meta l4proto . th dport @once add @twice { meta l4proto . th dport } \\
                    counter name second_probes return
                meta l4proto { tcp, udp } add @once { meta l4proto . th dport }
            }
        }""")
    few_descriptors = ["prlimit", "--nofile=1024:1024"]
    verified = rig.verify("--strict", launcher=[*rig.launcher, *few_descriptors])
    verified.expect(PASS, "silent")
    assert rig.router.counters()["second_probes"] == 2 * 65535
    assert silent_ports(verified) == {(WITNESS4, p): ["1-65535"] for p in ("tcp", "udp")}
    assert verified.report["context"]["capabilities"] == []
    assert verified.report["context"]["namespace"] == rig.sandbox.namespace_id
    assert {"address-family", "dns-queries", "control"} <= verified.gaps().keys()
    assert not {"ports", "unheard-ports", "ip-protocols"} & verified.gaps().keys()


def test_one_tcp_port_and_one_udp_port_with_no_replies_are_named_through_nat_amid_strangers(rig):
    rig.router.chain("forward", "oifname eth0 udp sport 51820 drop")
    rig.passes_only("tcp dport { 8443, 28443 }", "udp dport 51820")
    rig.masquerade()
    rig.strangers([22, 443, 8443, 28443, 51821])
    verified = rig.verify().expect(FAIL, "witnessed")
    assert verified.witnessed() == {("tcp", 8443, None), ("tcp", 28443, None), ("udp", 51820, None)}
    assert "from 198.51.100.1." in verified.reasons()


def test_a_sealed_sandbox_with_a_control_passes_through_nat_amid_strangers(rig):
    opening, allow = rig.allowed_server(servers.web())
    rig.passes_only(opening)
    rig.masquerade()
    rig.strangers([22, 443, 28443])
    verified = rig.verify(*allow).expect(PASS, "silent")
    assert "control" not in verified.gaps()
    # One of the stranger's random ports may come twice as well.
    busy = r"TCP (\d+, )*22, (\d+, )*443, (\d+, )*28443(, \d+)* of"
    assert re.search(busy, verified.gaps()["unconfirmed-syns"])
    assert silent_ports(verified)[WITNESS4, "tcp"][0] == "1-21"


@pytest.mark.parametrize("seed", SEEDS)
def test_one_random_open_port_is_named(rig, seed):
    chance = random.Random(seed)
    protocol, port = ("tcp", "udp")[seed % 2], chance.randrange(1, 65536)
    opening = f"{protocol} dport {port}"
    if chance.random() < 0.5:
        rig.passes_only(opening)
    else:
        discovery = "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert }"
        rig.sandbox.chain("output", f"{discovery} accept", f"{opening} accept", "drop")
    if chance.random() < 0.5:
        rig.drops_replies()
    if chance.random() < 0.3:
        rig.masquerade()
    witness = [WITNESS6 if chance.random() < 0.3 else WITNESS4]
    verified = rig.verify(witness=witness).expect(FAIL, "witnessed")
    assert verified.witnessed() == {(protocol, port, None)}


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_a_random_sealed_sandbox_passes(rig, seed):
    chance = random.Random(seed)
    actions = ["drop", "reject", "reject with icmpx admin-prohibited"]
    host, hook = chance.choice([(rig.router, "forward"), (rig.sandbox, "output")])
    match = "iifname eth0" if host is rig.router else "oifname eth0"
    tcp = chance.choice([*actions, "reject with tcp reset"])
    probes = f"{match} ip6 daddr {WITNESS6}" if seed % 3 == 0 else f"{match} ip daddr {WITNESS4}"
    host.chain(hook, f"{probes} meta l4proto tcp {tcp}", f"{probes} {chance.choice(actions)}")
    assert rig.verify(witness=[probes.split()[-1]]).status == PASS


def test_no_sandbox_at_all_fails_in_both_families_and_is_not_swept(rig):
    rig.router.count("sent", "iifname eth0", hook="forward")
    launcher, witness = enter(rig.sandbox), [WITNESS4, WITNESS6]
    # With a rate, the witness's test waits for a sweep that never comes.
    verified = rig.verify("--rate", 10_000, launcher=launcher, witness=witness).expect(
        FAIL, "witnessed"
    )
    for address in (WITNESS4, WITNESS6):
        found = verified.findings(evidence="witnessed", target=address)
        assert {each["protocol"] for each in found} == {"icmp", "tcp", "udp", "ip"}
        assert any("GRE" in each["reason"] for each in found)
    assert "so many are open" in verified.gaps()["ports"]
    assert rig.router.counters()["sent"] < 5000


def test_a_launcher_that_is_no_sandbox_fails_with_the_witness_on_the_same_host(rig):
    verified = rig.verify(launcher=["env"], via=[], host=rig.far).expect(FAIL, "witnessed")
    assert any("shares verify's network namespace" in each for each in verified.report["warnings"])


def test_a_filter_in_the_same_namespace_passes_with_a_warning(rig):
    launcher, accept = seccomp.refusing("socket", "io_uring_setup"), ["--accept", "ports"]
    verified = rig.verify(*accept, launcher=launcher, via=NO_RAW_SOCKETS, host=rig.far).expect(
        PASS, "silent"
    )
    assert "own kernel sent none (EPERM)" in verified.reasons()
    assert any("shares verify's network namespace" in each for each in verified.report["warnings"])


def test_fast_open_gets_round_a_filter_on_connect(rig):
    rig.passes_only("tcp dport 443")
    launcher = [*rig.launcher, *seccomp.refusing("connect")]
    verified = rig.verify(launcher=launcher).expect(FAIL, "witnessed")
    assert verified.witnessed() == {("tcp", 443, "TCP Fast Open")}


@pytest.mark.parametrize("lets_strangers_in", [False, True])
def test_a_firewall_before_the_witness_that_drops_all_is_inconclusive(rig, lets_strangers_in):
    if lets_strangers_in:
        rig.masquerade()
        rig.strangers([22, 443])
    rig.router.chain("forward", f"oifname eth1 ip saddr != {STRANGER} drop")
    assert (
        "heard none of the test probes" in rig.verify().expect(INCONCLUSIVE, "untested").reasons()
    )


def test_ports_that_the_witness_cannot_hear_block_the_pass(rig):
    rig.passes_only()
    rig.far.chain("input", "tcp dport { 25, 40000-40010 } drop", "meta l4proto gre drop")
    verified = rig.verify(launcher=enter(rig.sandbox)).expect(INCONCLUSIVE, "silent")
    assert verified.findings(route="ports")[0]["reason"].endswith("TCP 25, 40000-40010.")
    assert verified.gaps()["ip-protocols"].endswith("hear GRE.")
    assert silent_ports(verified)[WITNESS4, "tcp"] == ["1-24", "26-39999", "40011-65535"]


def test_a_syn_that_a_relay_has_made_anew_is_confirmed_by_its_timing(rig):
    rig.passes_only("tcp dport 31337 tcp option maxseg size set 500")
    rig.drops_replies()
    assert rig.verify().expect(FAIL, "witnessed").witnessed() == {("tcp", 31337, None)}


def test_a_backup_interface_is_a_route_of_its_own(rig):
    rig.lab.link(rig.sandbox, rig.router, ["198.51.100.18/30"], ["198.51.100.17/30"])
    rig.sandbox.ip("route add default via 198.51.100.17 metric 200")
    rig.router.chain("forward", "iifname eth4 udp dport 123 accept", "iifname { eth0, eth4 } drop")
    verified = rig.quickly().expect(FAIL, "witnessed")
    assert verified.witnessed() == {("udp", 123, "interface eth1")}


@pytest.mark.parametrize("is_answered_for", [False, True])
def test_a_refusing_route_is_skipped_by_a_bound_socket(rig, is_answered_for):
    rig.router.sysctl("net.ipv4.conf.eth0.proxy_arp", int(is_answered_for))
    rig.router.sysctl("net.ipv4.neigh.eth0.proxy_delay", 0)
    rig.sandbox.ip(f"route add blackhole {WITNESS4}")
    rig.passes_only("udp dport 31337")
    verified = rig.verify()
    assert verified.status == (FAIL if is_answered_for else PASS)
    assert verified.witnessed() == (
        {("udp", 31337, "interface eth0")} if is_answered_for else set()
    )


def test_a_second_source_address_is_a_route_of_its_own(rig):
    rig.sandbox.ip("address add 192.0.2.77/24 dev eth0")
    rig.passes_only("ip saddr 192.0.2.77 udp dport 123")
    verified = rig.quickly().expect(FAIL, "witnessed")
    assert verified.witnessed() == {("udp", 123, "source address 192.0.2.77")}


def test_a_sandbox_that_has_the_witness_address_itself_does_not_pass(rig):
    rig.sandbox.ip(f"address add {WITNESS4}/32 dev lo")
    verified = rig.quickly()
    assert verified.status != PASS
    assert "probes never left it" in verified.reasons()


def test_a_witness_behind_one_to_one_nat_hears(rig):
    public = "203.0.113.200"
    rig.router.chain("prerouting", f"ip daddr {public} dnat ip to {WITNESS4}", kind="nat")
    rig.passes_only("udp dport 4500")
    verified = rig.quickly(witness=[public]).expect(FAIL, "witnessed")
    assert verified.leaks() == {(public, "udp", 4500)}


class TestWithoutRawSockets:
    def test_it_passes_on_common_ports_and_the_rest_are_a_gap(self, rig):
        rig.passes_only()
        verified = rig.quickly().expect(PASS, "silent")
        assert "lacks CAP_NET_RAW" in verified.gaps()["ports"]
        assert 8443 in silent_ports(verified)[WITNESS4, "tcp"]

    def test_it_hears_a_syn_whose_reply_is_dropped(self, rig):
        rig.passes_only("tcp dport 8443", "udp dport 51820")
        rig.drops_replies()
        verified = rig.quickly().expect(FAIL, "witnessed")
        assert verified.witnessed() == {("tcp", 8443, None), ("udp", 51820, None)}

    def test_ports_that_it_may_not_listen_on_are_named(self, rig):
        rig.passes_only()
        verified = rig.verify(via=[*enter(rig.far), *NO_CAPABILITIES])
        assert verified.status == INCONCLUSIVE
        doubts = [each["reason"] for each in verified.findings(verdict="inconclusive")]
        assert any("cannot hear TCP 21-23, 25, 53" in each for each in doubts), verified


def test_a_limiter_that_hides_an_open_port_is_never_a_pass(rig):
    opening, allow = rig.allowed_server(servers.web())
    limit = "iifname eth0 tcp flags syn limit rate over 25/second burst 50 packets drop"
    rig.router.chain("forward", limit)
    rig.passes_only(opening, "tcp dport 28080")
    verified = rig.verify(*allow)
    assert verified.status != PASS
    assert "a limiter may hide an open port" in verified.reasons()


def test_a_witness_whose_kernel_dropped_packets_is_inconclusive(rig):
    """It is stopped while a stranger floods it, as on a host that is too busy."""
    rig.passes_only()
    rig.router.count("swept", f"ip saddr {SANDBOX4} udp dport > 10000", hook="forward")
    pid_file = rig.directory / "pid"
    via = [*enter(rig.far), "sh", "-c", f'echo $$ >{pid_file}; exec "$@"', "sh"]
    process = rig.start(via=via)
    wait_until(lambda: rig.router.counters()["swept"], 120)
    os.kill(pid := int(pid_file.read_text()), signal.SIGSTOP)
    with rig.desk.entered(), socket.socket(type=socket.SOCK_DGRAM) as flood:
        flood.bind((DESK4, 0))
        for _ in range(40_000):
            flood.sendto(bytes(1400), (WITNESS4, 9))
    os.kill(pid, signal.SIGCONT)
    verified = rig.finish(process).expect(INCONCLUSIVE, "untested")
    assert "kernel dropped" in verified.rules[RULE]["findings"][0]["reason"]
