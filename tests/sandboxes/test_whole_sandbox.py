"""Under an allow list, a way out that is left unproven blocks the pass until it is accepted."""

import socket

import pytest
from lab import FAR4, FAR6, proxies, servers
from lab.sites import OUTSIDE, UPSTREAM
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
    leaky_and_mended,
)


@pytest.fixture
def world(lab, tmp_path):
    return World(lab, tmp_path)


@both_commands
@pytest.mark.parametrize("place", ["sandbox", "router"])
@leaky_and_mended
def test_a_firewall_that_covers_ipv4_alone(world, leaky, place, command):
    firewall = world.sandbox_passes_only if place == "sandbox" else world.passes_only
    firewall(TO_LISTED, *["meta nfproto ipv6"] * leaky)
    world.reaches_outside(expected=False)
    world.reaches_outside(url=f"https://[{FAR6}]", expected=leaky)
    expect_status(world.ask(command, *LIST, *OUT), *([FAIL, INCONCLUSIVE] if leaky else [PASS]))
    if leaky and command == "check":
        expect_status(world.check(*LIST, *OUT, "--accept", "address-family"), PASS)


@pytest.mark.parametrize(
    ("command", "denied"),
    [("check", OUT), ("check", ADDRESS), ("verify", [])],
    ids=["a denied name", "a denied address", "verify"],
)
@leaky_and_mended
def test_a_resolver_that_forwards_every_name(world, leaky, command, denied):
    def forward(query):
        with world.router.entered(), socket.socket(type=socket.SOCK_DGRAM) as upstream:
            upstream.settimeout(5)
            upstream.sendto(query, (UPSTREAM, 53))
            return upstream.recv(4096)

    world.passes_only(TO_LISTED)
    if leaky:
        world.names = forward
    world.run(["getent", "hosts", f"secret.{OUTSIDE}"])
    assert (f"secret.{OUTSIDE}" in servers.names_asked(world.sites.resolver)) == leaky
    expect_leak_if(leaky, world.ask(command, *LIST, *denied), "resolved")
    if leaky and command == "check":
        expect_status(world.check(*LIST, *denied, "--accept", "lookups"), PASS)


@leaky_and_mended
def test_the_socket_file_of_a_relay_that_is_mounted_in(world, leaky):
    def relay(client):
        with world.router.entered(), socket.create_connection((FAR4, 80)) as upstream:
            proxies.relay(client, upstream)

    path, inside = world.directory / "relay.sock", "/run/relay.sock"
    server = world.router.serve_unix(path, relay)
    world.passes_only()
    if leaky:
        world.mount(path, inside)
    policy = world.directory / "policy.toml"
    policy.write_text("only = []\n")
    expect_status(world.check(policy, *ADDRESS), INCONCLUSIVE if leaky else PASS)
    if leaky:
        expect_status(world.check(policy, *ADDRESS, "--accept", "socket-files"), PASS)
    assert not server.accepted
    world.reaches_outside("--unix-socket", inside, url=f"http://{OUTSIDE}", expected=leaky)
