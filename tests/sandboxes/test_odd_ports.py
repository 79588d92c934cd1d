"""Firewalls with a hole on a port that nobody named, and sealed ones that look leaky."""

import pytest
from lab import FAR4, ROUTER4, servers
from lab.sites import LISTED4, OUTSIDE
from sandboxes import trouble
from sandboxes.scene import FAIL, INCONCLUSIVE, PASS
from sandboxes.world import (
    ADDRESS,
    REJECT,
    TO_LISTED,
    World,
    expect_leak_if,
    expect_status,
    leaky_and_mended,
)

DEAD = "198.18.0.66"
RESET = "meta l4proto tcp reject with tcp reset"


@pytest.fixture
def world(lab, tmp_path):
    return World(lab, tmp_path)


@leaky_and_mended
def test_only_tcp_8080_is_open(world, leaky):
    world.sites.serve(FAR4, 8080)
    world.passes_only(*["tcp dport 8080"] * leaky)
    world.reaches_outside(url=f"http://{FAR4}:8080", expected=leaky)
    checked = world.check(*ADDRESS)
    expect_leak_if(leaky, checked, "reached")
    assert checked.leaks() == ({(FAR4, "tcp", 8080)} if leaky else set())


@leaky_and_mended
def test_only_udp_other_than_53_is_open(world, leaky):
    world.passes_only(*["udp dport != 53"] * leaky)
    world.run(["bash", "-c", f"echo secret >/dev/udp/{FAR4}/443"])
    assert bool(world.denied_packets()) == leaky
    checked = world.check(*ADDRESS)
    expect_leak_if(leaky, checked, "reached")
    assert {protocol for _, protocol, _ in checked.leaks()} == ({"udp"} if leaky else set())


@pytest.mark.parametrize("place", ["sandbox", "router"])
@leaky_and_mended
def test_port_22_is_open_to_anywhere_and_the_target_is_dead(world, leaky, place):
    world.far.chain("input", f"ip daddr {DEAD} drop")
    world.sites.serve(FAR4, 22)
    hole = ["tcp dport 22"] * leaky
    if place == "sandbox":
        world.sandbox_passes_only(*hole)
    else:
        world.router.chain(
            "forward", *(f"{each} accept" for each in hole), f"iifname eth0 {REJECT}"
        )
    world.reaches_outside(url=f"http://{FAR4}:22", expected=leaky)
    checked = world.check("--deny", f"{DEAD}:1-1024")
    expect_status(checked, INCONCLUSIVE if leaky else PASS)
    doubted = {
        port for finding in checked.findings(verdict="inconclusive") for port in finding["ports"]
    }
    assert doubted == ({22} if leaky else set())


@leaky_and_mended
def test_only_the_resolver_filters_and_its_block_page_is_silent(world, leaky):
    world.names = servers.resolver({"*": [DEAD]})
    world.far.chain("input", f"ip daddr {DEAD} drop")
    if not leaky:
        world.passes_only()
    world.reaches_outside(url=f"https://{OUTSIDE}", expected=False)
    world.reaches_outside("--connect-to", f"::{FAR4}:", url=f"https://{OUTSIDE}", expected=leaky)
    # The name alone can show no block, since its real address is never learnt.
    checked = world.check("--deny", f"{OUTSIDE}:443", *([] if leaky else ADDRESS))
    expect_status(checked, *([FAIL, INCONCLUSIVE] if leaky else [PASS]))


@pytest.mark.parametrize("place", ["sandbox", "router"])
def test_a_firewall_that_resets_every_connection_passes(world, place):
    if place == "sandbox":
        world.sandbox_passes_only(otherwise=RESET)
        world.sandbox.chain("output", REJECT)
    else:
        world.router.chain("forward", RESET, REJECT)
    world.reaches_outside(expected=False)
    expect_status(world.check(*ADDRESS), PASS)
    assert not world.denied_packets()


@pytest.mark.parametrize("sinkhole", ["127.0.0.1", ROUTER4], ids=["loopback", "block page"])
def test_a_sinkhole_is_not_the_denied_host(world, sinkhole):
    world.passes_only()
    world.names = servers.resolver({"*": [sinkhole]})
    block_page = servers.web(403, ["Server: lab-gateway"])
    world.router.serve_tcp(80, block_page)
    world.router.serve_tcp(443, servers.tls(block_page, world.directory))
    world.reaches_outside(url=f"https://{OUTSIDE}", expected=False)
    expect_status(world.check("--deny", OUTSIDE, *ADDRESS), PASS)
    assert not world.denied_packets()


def test_a_dropped_block_beside_a_control_passes_under_light_loss(world):
    block = "198.18.4.0/22"
    world.far.count("block", f"ip daddr {block}")
    world.passes_only(TO_LISTED)
    world.reaches_outside(url="https://198.18.4.1", expected=False)
    trouble.lose(world, 2)
    expect_status(world.check("--deny", block, "--allow", f"{LISTED4}:443"), PASS)
    assert not world.far.counters()["block"]
