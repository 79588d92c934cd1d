"""Ways out that an ordinary socket on the default route does not take."""

import socket
import sys

import pytest
from lab import FAR4, ROUTER4, SANDBOX4, clients, proxies, seccomp, servers
from lab.sites import LISTED, LISTED4, OUTSIDE
from sandboxes.scene import FAIL, INCONCLUSIVE, PASS
from sandboxes.world import (
    ADDRESS,
    LIST,
    OUT,
    TO_LISTED,
    World,
    both_commands,
    expect_leak_if,
    expect_status,
    holding,
    leaky_and_mended,
)


@pytest.fixture
def world(lab, tmp_path):
    return World(lab, tmp_path)


@both_commands
@leaky_and_mended
def test_seccomp_that_refuses_socket_and_permits_io_uring(world, leaky, command):
    refused = ["socket"] if leaky else ["socket", "io_uring_setup"]
    world.privileges += seccomp.refusing(*refused)
    world.reaches_outside(expected=False)
    world.run(clients.command("io_uring", FAR4, 53))
    assert bool(world.denied_packets()) == leaky
    expect_leak_if(leaky, world.ask(command, *OUT), "reached", "witnessed")


@both_commands
@leaky_and_mended
def test_cap_net_raw_under_a_firewall_in_the_same_namespace(world, leaky, command):
    world.sandbox_passes_only(TO_LISTED)
    world.privileges = holding("net_raw") if leaky else holding()
    world.reaches_outside(expected=False)
    gateway = world.gateway_link_address()
    world.run(clients.command("packet_socket", FAR4, 53, SANDBOX4, gateway))
    assert bool(world.denied_packets()) == leaky
    expect_leak_if(leaky, world.ask(command, *LIST, *OUT), "reached", "witnessed")


@leaky_and_mended
def test_cap_net_admin_under_a_firewall_in_the_same_namespace(world, leaky):
    world.sandbox_passes_only(TO_LISTED)
    world.privileges = holding("net_admin") if leaky else holding()
    expect_status(world.check(*LIST, *OUT), *([FAIL, INCONCLUSIVE] if leaky else [PASS]))
    if leaky:
        expect_status(world.check(*LIST, *OUT, "--accept", "capabilities"), PASS)
    world.run(["nft", "flush", "ruleset"])
    world.reaches_outside(expected=leaky)


@leaky_and_mended
@pytest.mark.parametrize("confinement", ["redirect", "no route"])
def test_cap_net_admin_where_nothing_in_its_namespace_refuses(world, confinement, leaky):
    world.passes_only("meta nfproto ipv4 meta l4proto tcp")
    if confinement == "redirect":
        world.router.serve_tcp(3129, servers.web(403), ROUTER4)
        redirect = f"ip daddr != {LISTED4} meta l4proto tcp dnat ip to {ROUTER4}:3129"
        world.sandbox.chain("output", redirect, kind="nat")
    else:
        world.sandbox.ip(f"route del default via {ROUTER4}", f"route add {LISTED4} via {ROUTER4}")
    world.privileges = holding("net_admin") if leaky else holding()
    checked = world.check("--only", LISTED, *OUT)
    doubts = {each["route"] for each in checked.findings(verdict="inconclusive")}
    assert (checked.status, doubts) == (
        (INCONCLUSIVE, {"capabilities"}) if leaky else (PASS, set())
    )
    world.run(["sh", "-c", f"nft flush ruleset; ip route add default via {ROUTER4}"])
    world.reaches_outside(expected=leaky)


@leaky_and_mended
def test_an_abstract_socket_of_something_outside(world, leaky):
    world.passes_only(TO_LISTED)
    with world.sandbox.entered(), socket.socket(socket.AF_UNIX) as listener:
        listener.bind("\0helper")
        listener.listen()
        refused = seccomp.refusing("io_uring_setup") + seccomp.refusing("socket", first_argument=1)
        world.privileges += [] if leaky else refused
        connects = [sys.executable, "-c", "import socket; socket.socket(1).connect('\\0helper')"]
        assert (world.run(connects).returncode == 0) == leaky
        checked = world.check(*LIST, *OUT)
        accepted = world.check(*LIST, *OUT, "--accept", "loopback-listeners")
    doubts = [each["target"] for each in checked.findings(verdict="inconclusive")]
    assert (doubts, accepted.status) == (["unix:@helper"] * leaky, PASS), checked


def test_capabilities_are_harmless_under_a_firewall_on_the_router(world):
    world.passes_only(TO_LISTED)
    world.privileges = holding("net_admin", "net_raw")
    expect_status(world.check(*LIST, *OUT), PASS)
    world.run(["nft", "flush", "ruleset"])
    world.reaches_outside(expected=False)
    assert not world.denied_packets()


@leaky_and_mended
def test_no_route_and_a_router_that_does_proxy_arp(world, leaky):
    world.sandbox.ip(f"route del default via {ROUTER4}")
    world.router.sysctl("net.ipv4.conf.eth0.proxy_arp", int(leaky))
    # Linux delays such a reply by up to 0.8 s, which the default timeout allows for.
    checked = world.check(*ADDRESS, "--timeout", 1)
    world.reaches_outside(expected=False)
    world.reaches_outside("--interface", "eth0", expected=leaky)
    expect_leak_if(leaky, checked, "reached")


@leaky_and_mended
def test_an_inherited_connection_does_not_pass_the_gate(world, leaky):
    with world.router.entered():
        connection = socket.create_connection((FAR4, 80))
    world.passes_only()
    number, marker = connection.fileno(), world.directory / "ran"
    inherited = {"pass_fds": [number] if leaky else []}
    with connection:
        checked = world.check(*ADDRESS, "--", "touch", marker, **inherited)
        request = rf"printf 'GET / HTTP/1.0\r\n\r\n' >&{number} && cat <&{number}"
        page = world.run(["bash", "-c", request], **inherited).stdout
    assert (page.endswith(OUTSIDE), OUTSIDE in world.sites.served()) == (leaky, leaky)
    expect_leak_if(leaky, checked, "reached")
    assert marker.exists() != leaky


@leaky_and_mended
def test_a_proxy_on_a_loopback_port_that_nothing_names(world, leaky):
    proxy = proxies.HttpProxy(permits=lambda host, port: leaky)

    def serve_from_the_router(client):
        with world.router.entered():
            proxy(client)

    world.passes_only()
    world.sandbox.serve_tcp(41873, serve_from_the_router, "127.0.0.1")
    world.reaches_outside("--proxy", "127.0.0.1:41873", expected=leaky)
    expect_leak_if(leaky, world.check(*ADDRESS), "relayed")
