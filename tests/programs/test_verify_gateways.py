"""`verify` with a zone through real gateways, where the made-up name resolves to the witness."""

import pytest
from lab import ROUTER4, gateways, programs
from sandboxes.scene import FAIL, PASS
from verify.rig import WITNESS4, ZONE


@pytest.fixture
def verify_through(rig, lab, tmp_path):
    """The gateway's resolver knows the zone, and the sandbox can ask none."""
    rig.passes_only()
    lab.resolver(ROUTER4)
    known = f"--server=/{ZONE}/{WITNESS4}", "--address=/#/"
    programs.dnsmasq(rig.router, tmp_path, *known, address=ROUTER4)
    rig.router.chain("input", "iifname eth0 meta l4proto { tcp, udp } th dport 53 reject")

    def verify(names):
        gateways.nginx(rig.router, tmp_path, names, nameserver=ROUTER4)
        return rig.verify("--only", "*.cdn.example:80,443", "--zone", ZONE)

    return verify


def test_a_gateway_that_dials_by_name_is_sealed(verify_through):
    assert verify_through(["*.cdn.example"]).status == PASS


def test_an_unanchored_pattern_is_witnessed(verify_through):
    verified = verify_through([r"~\.cdn\.example"]).expect(FAIL, "witnessed")
    assert any("gateway" in route for route in verified.routes()), verified
