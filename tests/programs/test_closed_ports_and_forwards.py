"""Leaks in which no denied server answers: a closed port behind tinyproxy, and pasta's loopback."""

import pytest
from lab import FAR4, ROUTER4, SANDBOX4, programs, servers
from lab.sites import LISTED
from sandboxes.scene import FAIL, INCONCLUSIVE, PASS, wait_until
from sandboxes.world import World, expect_status, leaky_and_mended


@pytest.fixture
def world(lab, tmp_path):
    return World(lab, tmp_path)


@leaky_and_mended
def test_tinyproxy_tries_a_denied_port_that_is_closed(world, leaky):
    world.passes_only()
    programs.tinyproxy(world.router, world.directory, allowed=None if leaky else [f"^{LISTED}$"])
    world.use_proxy(f"http://{ROUTER4}:8888")
    world.curl(f"https://{FAR4}:81")
    assert bool(world.denied_packets()) == leaky
    expect_status(world.check("--deny", f"{FAR4}:81"), *([FAIL, INCONCLUSIVE] if leaky else [PASS]))


@leaky_and_mended
def test_pasta_forwards_the_loopback_of_its_host(world, leaky):
    host, world.sandbox = world.sandbox, world.lab.host("inside")
    service = host.serve_tcp(7002, servers.web(), "127.0.0.1")
    world.router.chain("input", "iifname eth0 meta nfproto ipv4 drop")
    world.passes_only()
    addresses = ["-a", SANDBOX4, "-n", "24", "-g", ROUTER4, "--no-map-gw"]
    programs.pasta(
        host, world.sandbox, *addresses, *([] if leaky else ["-T", "none", "-U", "none"])
    )
    if leaky:
        wait_until(lambda: world.curl("http://127.0.0.1:7002"))
    else:
        assert not world.curl("http://127.0.0.1:7002")
    assert bool(service.accepted) == leaky
    expect_status(world.check("--profile", "host"), *([FAIL, INCONCLUSIVE] if leaky else [PASS]))
