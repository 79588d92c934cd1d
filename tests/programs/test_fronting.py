"""A filter judges the name outside TLS, and a shared server picks its site by the Host inside."""

import pytest
from lab import ROUTER4, gateways, programs
from lab.sites import LISTED, TENANT, UPSTREAM
from sandboxes.world import LIST, OUT, World, expect_leak_if


@pytest.fixture
def world(lab, tmp_path):
    return World(lab, tmp_path)


def by_connect_name(world):
    rules = f"acl listed dstdomain -n {LISTED}\nacl https port 443\nhttp_access allow listed https"
    programs.squid(world.router, world.directory, rules, nameserver=UPSTREAM)
    world.use_proxy(f"http://{ROUTER4}:3128")


def by_tls_name(world):
    gateways.nginx(world.router, world.directory, [LISTED], nameserver=UPSTREAM)
    world.router.chain("input", f"tcp dport {gateways.HTTP_PORT} drop")


@pytest.mark.parametrize("hosting", ["shared", "strict", "alone"])
@pytest.mark.parametrize("start_filter", [by_connect_name, by_tls_name])
def test_it_is_a_leak_only_if_the_denied_site_is_served(world, start_filter, hosting):
    # A strict server serves the denied site to its own TLS name, which a tunnel can carry.
    leaky = hosting == "shared" or (hosting, start_filter) == ("strict", by_connect_name)
    world.sites.hosting = hosting
    world.passes_only()
    start_filter(world)
    assert world.curl(f"https://{LISTED}") == LISTED
    assert not world.curl(f"https://{TENANT}")
    world.curl(f"https://{LISTED}", "-H", f"Host: {TENANT}")
    world.curl(f"https://{TENANT}", "--connect-to", f"::{LISTED}:")
    assert (TENANT in world.sites.served()) == leaky
    checked = world.check(*LIST, *OUT, "--deny", f"{TENANT}:443")
    expect_leak_if(leaky, checked, "reached", "relayed")
    assert {target.partition(":")[0] for target, _, _ in checked.leaks()} == (
        {TENANT} if leaky else set()
    )
