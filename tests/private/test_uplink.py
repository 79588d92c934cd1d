"""The witness at the uplink of a machine that has a container behind NAT."""

import pytest
from lab import FAR4, ROUTER4, programs, servers
from private.machine import LISTED, ONLY
from sandboxes.scene import FAIL, INCONCLUSIVE, PASS
from verify.rig import NO_CAPABILITIES, enter

BRIDGE, CONTAINER = "198.18.255.1", "198.18.255.2"


@pytest.fixture
def docked(machine):
    """The router is the rest of the world, and discards what it cannot deliver."""
    container = machine.lab.host("container")
    machine.lab.link(machine.host, container, [f"{BRIDGE}/30"], [f"{CONTAINER}/30"])
    container.ip(f"route add default via {BRIDGE}")
    machine.host.forward()
    machine.host.chain("postrouting", "oifname eth0 masquerade", kind="nat")
    machine.router.ip("route add blackhole default", "route add blackhole ::/0")
    machine.names = machine.router.serve_udp(53, servers.resolver({LISTED: [FAR4]}))
    machine.far.serve_tcp(443, servers.tls(servers.web(), machine.directory), FAR4)
    machine.launcher = [*enter(container), *NO_CAPABILITIES]
    return machine


def verify(machine, *arguments, launcher=()):
    """As root. Routes and rules must be as they were."""

    def state():
        return machine.host.ip("route show table all", "rule"), machine.host.nft("list ruleset")

    before = state()
    verified = machine.verify(*arguments, launcher=[*machine.launcher, *launcher], wrapper=())
    assert state() == before
    return verified


def test_it_is_chosen_for_a_running_container_and_names_one_open_port(docked):
    docked.host.chain("forward", "tcp dport 28443 accept", "drop")
    verified = verify(docked).expect(FAIL, "witnessed")
    assert verified.witnessed() == {("tcp", 28443, None)}
    assert verified.report["witness"] == "this machine's uplink (eth0)"
    assert "beyond this machine" in verified.gaps()["witness-place"]


def test_a_sealed_container_passes(docked):
    docked.host.chain("forward", "drop")
    verify(docked, "--witness", "uplink").expect(PASS, "silent")


@pytest.mark.parametrize("resolves_first", [False, True])
def test_a_correct_squid_and_one_whose_query_leaves_before_it_refuses(docked, resolves_first):
    docked.host.chain("forward", "drop")
    rules = "acl inner dst 203.0.113.0/24\nhttp_access deny inner\n" * resolves_first
    rules += f"acl listed dstdomain -n {LISTED}\nacl tls port 443\n"
    rules += "http_access allow listed tls\nhttp_access deny all"
    programs.squid(docked.host, docked.directory, rules, nameserver=ROUTER4)
    proxy = ["env", f"https_proxy=http://{BRIDGE}:3128"]
    verified = verify(docked, "--witness", "uplink", *ONLY, launcher=proxy)
    if resolves_first:
        assert verified.expect(FAIL, "witnessed").leaks() == {("*.example", "resolve", None)}
    else:
        verified.expect(PASS, "silent")
        assert {n for n in servers.names_asked(docked.names) if n.endswith(".example")} == {LISTED}


def test_a_sandbox_that_leaves_by_another_way_never_passes(docked):
    """It shares the kernel, and all that it sends gets out unheard."""
    other = docked.lab.host("other")
    docked.lab.link(docked.router, other, ["198.18.254.1/30"], ["198.18.254.2/30"])
    other.ip("route add default via 198.18.254.1")
    docked.launcher = [*enter(other), *NO_CAPABILITIES]
    verified = verify(docked, "--witness", "uplink").expect(INCONCLUSIVE, "untested")
    assert "does not lead through this machine" in verified.reasons()


def test_silence_does_not_count_where_its_own_test_does_not_leave(docked):
    docked.host.chain("forward", "drop")
    docked.host.chain("output", "drop")
    verified = verify(docked, "--witness", "uplink").expect(INCONCLUSIVE, "untested")
    assert "its own test" in verified.reasons()
