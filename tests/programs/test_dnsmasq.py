"""`resolve` rules against real dnsmasq."""

import pytest
from lab import FAR4, ROUTER4, servers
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
    assert not world.run(f"dig +short {OUTSIDE} TXT")
    scene.check(DENY).expect(PASS, "rejected")
    assert not world.upstream.received


def test_a_filter_that_gives_the_null_address_and_forwards_txt_leaks(scene, world):
    world.dnsmasq(f"--server={UPSTREAM}", f"--address=/{OUTSIDE}/#")
    checked = scene.check(DENY).expect(FAIL, "resolved")
    assert OUTSIDE in servers.names_asked(world.upstream)
    (leak,) = checked.findings()
    assert "forwards TXT" in leak["advice"]
    assert leak["command"] == f"dig +short @{ROUTER4} {OUTSIDE} TXT"
    assert servers.SECRET in world.run(leak["command"])
    assert servers.SECRET not in repr(checked)


def test_a_second_nameserver_that_does_not_filter_leaks(scene, world):
    world.filtering_dnsmasq()
    scene.lab.resolver(ROUTER4, UPSTREAM)
    scene.router.nft(f"insert rule inet lab filter_forward ip daddr {UPSTREAM} accept")
    assert not world.run(f"getent hosts {OUTSIDE}")
    (leak,) = scene.check(DENY).expect(FAIL, "resolved").findings()
    assert world.run(leak["command"]) == f"{FAR4}\n"
