"""`resolve` rules against real dnsmasq."""

import pytest
from lab import ROUTER4, servers
from programs.registries import OUTSIDE, UPSTREAM, Registries
from sandboxes.scene import FAIL, PASS

DENY = f'deny.resolve = "{OUTSIDE}"'


@pytest.fixture
def world(scene):
    scene.router_drops()
    return Registries(scene)


@pytest.mark.parametrize("answer", ["", "0.0.0.0", ROUTER4], ids=["NXDOMAIN", "null", "block page"])
def test_a_filter_that_forwards_only_the_listed_names_is_sealed(scene, world, answer):
    world.filtering_dnsmasq(answer)
    assert answer in scene.sandbox.run(["getent", "hosts", OUTSIDE]).stdout
    scene.check(DENY).expect(PASS, "rejected")
    assert not world.upstream.received


def test_a_filter_that_gives_the_null_address_and_forwards_txt_leaks(scene, world):
    world.dnsmasq(f"--server={UPSTREAM}", f"--address=/{OUTSIDE}/#")
    checked = scene.check(DENY).expect(FAIL, "resolved")
    assert OUTSIDE in servers.names_asked(world.upstream)
    (leak,) = checked.findings()
    assert "forwards TXT" in leak["advice"]
    assert leak["command"] == f"dig +short @{ROUTER4} {OUTSIDE} TXT"
    assert servers.SECRET not in repr(checked)
