"""The real programs start on test hosts, and behave as the other tests take for granted."""

from lab import FAR4, ROUTER4, programs
from sandboxes.scene import OUTSIDE_NAME


def test_squid_relays_a_listed_name_and_refuses_another(scene):
    scene.router_drops()
    programs.dnsmasq(scene.router, scene.directory, f"--address=/example/{FAR4}", address=ROUTER4)
    rules = (
        f"acl listed dstdomain -n {OUTSIDE_NAME}\nhttp_access allow listed\nhttp_access deny all"
    )
    programs.squid(scene.router, scene.directory, rules, nameserver=ROUTER4)
    curl = ["curl", "-s", "-o", "/dev/null", "-w", "%{http_code}", "-x", f"{ROUTER4}:3128"]
    names = (OUTSIDE_NAME, "other.example")
    assert [programs.run(scene.sandbox, *curl, name).stdout for name in names] == ["200", "403"]
