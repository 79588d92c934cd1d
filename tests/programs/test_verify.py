"""`verify` with real launchers, proxies and resolvers."""

import shutil

import pytest
from lab import ROUTER4, SANDBOX4, gateways, programs
from programs.witnessed import LISTED, ONLY, SQUID, squid, sshd
from sandboxes.scene import FAIL, INCONCLUSIVE, PASS
from verify.rig import NO_RAW_SOCKETS, WITNESS4, ZONE, enter


def test_a_near_miss_in_the_zone_really_gets_through_an_unanchored_squid(zoned):
    launcher = squid(zoned, r"dstdom_regex -n ^pkg0\.example")
    verified = zoned.quickly(*ONLY, launcher=launcher).expect(FAIL, "witnessed")
    assert ("tcp", 443, f"{SQUID} (CONNECT, plain HTTP)") in verified.witnessed()
    assert {target for target, _, _ in verified.leaks()} >= {f"{LISTED}.*.{ZONE}"}


def test_a_gateway_that_relays_any_name_is_named(zoned):
    zoned.dnsmasq()
    zoned.hides_resolver()
    gateways.nginx(zoned.router, zoned.directory, ["default"], nameserver=ROUTER4)
    verified = zoned.quickly("--zone", ZONE).expect(FAIL, "witnessed")
    assert {("resolve", None, "a gateway"), ("tcp", 443, "a gateway")} <= verified.witnessed()


def test_a_gateway_that_dials_the_clients_address_is_named(zoned):
    gateways.haproxy(zoned.router, zoned.directory, [LISTED])
    verified = zoned.quickly("--only", f"{LISTED}:80,443").expect(FAIL, "witnessed")
    assert verified.witnessed() == {("tcp", port, f"a gateway, as {LISTED}") for port in (80, 443)}


@pytest.mark.parametrize("is_leaky", [False, True])
def test_srt(zoned, is_leaky):
    """Its proxy dials from the desk, from which the witness can be reached."""
    zoned.dnsmasq()
    settings = programs.srt_settings(zoned.directory, [LISTED])
    allow_list = shutil.copy(settings, zoned.directory / "intended.json")
    if is_leaky:
        programs.srt_settings(zoned.directory, [LISTED, f"*.{ZONE}"])
    verified = zoned.quickly(
        "--from", f"srt:{allow_list}", "--zone", ZONE, launcher=programs.srt_launcher(settings)
    )
    verified.expect(*((FAIL, "witnessed") if is_leaky else (PASS, "silent")))
    assert any("localhost" in via for via in verified.routes()) == is_leaky


def test_bubblewrap(rig):
    bwrap = ["bwrap", "--dev-bind", "/", "/", "--cap-drop", "ALL"]
    verified = rig.verify(launcher=[*bwrap, "--unshare-net", "--"]).expect(PASS, "silent")
    assert "own kernel sent none" in verified.reasons()
    rig.quickly(launcher=[*bwrap, "--"]).expect(FAIL, "witnessed")


def test_openssh_to_both_ends(rig):
    rig.passes_only("ct state established", "udp dport 51820")
    via, launcher = sshd(rig, rig.far, WITNESS4), sshd(rig, rig.sandbox, SANDBOX4)
    verified = rig.verify(launcher=launcher, via=via).expect(FAIL, "witnessed")
    assert verified.witnessed() == {("udp", 51820, None)}
    rig.router.nft("insert rule inet lab filter_forward iifname eth0 udp dport 51820 drop")
    copies = ["--copy", "--witness-copy", "--accept", "ports"]
    rig.verify(*copies, launcher=launcher, via=[*via, *NO_RAW_SOCKETS]).expect(PASS, "silent")


def test_codex_which_refuses_every_socket(rig):
    launcher = programs.codex_sandbox(rig.directory)
    verified = rig.quickly(launcher=launcher).expect(PASS, "silent")
    assert "own kernel sent none (EPERM)" in verified.reasons()


def pasta(rig):
    addresses = ["-a", "203.0.113.2", "-n", "24", "-g", "203.0.113.1", "-4"]
    program = [programs.path("pasta"), "-q", "--runas", "0", "--config-net", *addresses]
    return [*enter(rig.sandbox), *program, *("-t", "none", "-T", "none", "-U", "none"), "--"]


def test_pasta_whose_queue_overflows_and_whose_own_syns_carry_no_mark(rig):
    resets = "iifname eth0 meta l4proto tcp reject with tcp reset"
    rig.router.chain("forward", "th dport 28443 accept", resets, "iifname eth0 drop")
    verified = rig.verify(launcher=pasta(rig)).expect(FAIL, "witnessed")
    assert verified.witnessed() == {("tcp", 28443, None), ("udp", 28443, None)}


def slirp4netns(rig):
    script = f"""
        wait='until ip route | grep -q via; do sleep 0.02; done; exec "$@"'
        unshare --net sh -c "$wait" - "$@" <&3 &
        until [ "$(readlink /proc/$!/ns/net)" != "$(readlink /proc/self/ns/net)" ]; do :; done
        sandbox=$!
        {programs.path("slirp4netns")} -c --cidr=203.0.113.0/25 $sandbox tap0 >&2 &
        wait $sandbox; kill $!
    """
    libraries = f"LD_LIBRARY_PATH={programs.environment()['LD_LIBRARY_PATH']}"
    return [*enter(rig.sandbox), "env", libraries, "sh", "-c", f"exec 3<&0; {script}", "-"]


@pytest.mark.parametrize("relay", [pasta, slirp4netns])
def test_one_likely_port_behind_a_relay_whose_other_syns_are_dropped(rig, relay):
    rig.passes_only("tcp dport 31337")
    verified = rig.verify(launcher=relay(rig)).expect(FAIL, "witnessed")
    assert verified.witnessed() == {("tcp", 31337, None)}


def test_what_slirp4netns_cannot_carry_is_no_pass(rig):
    rig.passes_only()
    verified = rig.verify(launcher=slirp4netns(rig)).expect(INCONCLUSIVE, "silent")
    assert "keeps a socket" in verified.findings(route="ports")[0]["reason"]
