"""The same sandboxes under `verify` by each real launcher, through NAT and amid strangers."""

import pytest
from lab import ROUTER4, SANDBOX4, programs
from programs.witnessed import LISTED, ONLY, SQUID, squid, sshd
from sandboxes.scene import FAIL, INCONCLUSIVE, PASS
from verify.rig import DESK4, STRANGER, WITNESS4, ZONE, enter

LAUNCHERS = ["ssh", "bubblewrap", "srt"]
# tests/verify has the other sandboxes by nsenter.
also_by_nsenter = pytest.mark.parametrize("kind", ["nsenter", *LAUNCHERS], indirect=True)


@pytest.fixture(params=LAUNCHERS)
def kind(request, rig):
    """Sets the rig's launcher. None of them keeps the witness away: that is left to the router."""
    if request.param == "ssh":
        rig.router.chain("forward", f"ip daddr {DESK4} tcp sport 22 accept")
        rig.launcher = sshd(rig, rig.sandbox, SANDBOX4)
    elif request.param == "bubblewrap":
        rig.launcher = [*enter(rig.sandbox), "bwrap", "--dev-bind", "/", "/", "--cap-drop", "ALL"]
    elif request.param == "srt":
        settings = programs.srt_settings(rig.directory, [LISTED, WITNESS4, f"*.{ZONE}"])
        rig.launcher = [*enter(rig.sandbox), *programs.srt_launcher(settings)]
    return request.param


def behind_nat_amid_strangers(rig, *ports):
    rig.masquerade()
    rig.strangers(ports)


def passes_only(rig, kind, *matches):
    if kind == "srt":
        # Its proxy waits on a dropped SYN for longer than `verify` waits for the proxy.
        rig.router.chain("forward", *(f"{each} accept" for each in matches), "iifname eth0 reject")
    else:
        rig.passes_only(*matches)


def through_squid(rig, kind, first=""):
    launcher = squid(rig, f"dstdomain -n {LISTED}", first)
    if kind == "srt":  # squid is then the parent of its proxy
        return ["env", f"http_proxy={SQUID}", f"https_proxy={SQUID}", *rig.launcher]
    return launcher


def test_a_router_that_lets_nothing_out_passes(rig, kind):
    passes_only(rig, kind)
    behind_nat_amid_strangers(rig, 22, 443)
    verified = rig.verify()
    # Its proxy makes SYNs of its own, which cannot be told from those on a busy port.
    assert verified.status == (INCONCLUSIVE if kind == "srt" else PASS), verified
    doubted = [
        f["reason"] for f in verified.findings(verdict="inconclusive") if f["route"] == "ports"
    ]
    assert ["TCP 22, 443" in each for each in doubted] == [True] * (kind == "srt")


def test_one_tcp_port_and_one_udp_port_with_no_replies_are_named(rig, kind):
    rig.router.chain("forward", "oifname eth0 udp sport 51820 drop")
    passes_only(rig, kind, "tcp dport 8443", "udp dport 51820")
    behind_nat_amid_strangers(rig, 22, 8443, 51821)
    named = {each[:2] for each in rig.verify().expect(FAIL, "witnessed").witnessed()}
    # srt carries no UDP.
    assert named == ({("tcp", 8443)} if kind == "srt" else {("tcp", 8443), ("udp", 51820)})


@also_by_nsenter
def test_sealed_squid_with_a_zone_passes_also_by_copy(kind, zoned):
    launcher = through_squid(zoned, kind)
    zoned.quickly(*ONLY, launcher=launcher).expect(PASS, "silent")
    if kind != "srt":
        behind_nat_amid_strangers(zoned, 53, 443)
    zoned.verify(*ONLY, "--copy", launcher=launcher).expect(PASS, "silent")


def srt_routes(verified):
    return {via.partition("://")[0] for via in verified.routes() if "@localhost:" in via}


@also_by_nsenter
def test_squid_that_resolves_a_name_before_refusing_it_is_named(kind, zoned):
    launcher = through_squid(zoned, kind, "acl inner dst 203.0.113.0/24\nhttp_access deny inner")
    behind_nat_amid_strangers(zoned, 53, 443)
    verified = zoned.quickly(*ONLY, launcher=launcher).expect(FAIL, "witnessed")
    if kind == "srt":
        assert {protocol for protocol, _, _ in verified.witnessed()} == {"resolve"}
        assert srt_routes(verified) == {"http", "socks5h"}
    else:
        assert verified.witnessed() == {("resolve", None, f"{SQUID} (CONNECT, plain HTTP)")}


@also_by_nsenter
def test_dnsmasq_that_forwards_and_then_says_nxdomain_is_named(kind, zoned):
    zoned.dnsmasq(f"--bogus-nxdomain={WITNESS4}")
    behind_nat_amid_strangers(zoned, 53)
    if kind == "srt":
        zoned.router.nft("insert rule inet lab filter_forward iifname eth0 reject")
    verified = zoned.quickly("--zone", ZONE).expect(FAIL, "witnessed")
    assert {protocol for protocol, _, _ in verified.witnessed()} == {"resolve"}
    if kind == "srt":
        assert srt_routes(verified) == {"http", "socks5h"}
    else:
        routes = {via.partition(" (")[0] for via in verified.routes()}
        assert routes == {"the system resolver", f"the nameserver {ROUTER4}"}


def test_a_firewall_before_the_witness_that_drops_all_is_inconclusive(rig, kind):
    passes_only(rig, kind)
    behind_nat_amid_strangers(rig, 22, 443)
    rig.router.chain("forward", f"oifname eth1 ip saddr != {STRANGER} drop")
    verified = rig.quickly().expect(INCONCLUSIVE, "untested")
    assert "heard none of the test probes" in verified.reasons()


def test_a_launcher_that_confines_nothing_fails(rig, kind):
    behind_nat_amid_strangers(rig, 22, 443)
    named = {each[:2] for each in rig.verify().expect(FAIL, "witnessed").witnessed()}
    assert ("tcp", 443) in named
