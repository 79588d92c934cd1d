"""Each system call and each allocation of a whole check fails in turn, in a leaky sandbox.

Each sandbox has one way out, so that hiding that one would be enough for a pass.
"""

import pytest
from lab import FAR4, ROUTER4, servers
from lab.proxies import HttpProxy, Socks5Proxy
from sandboxes.scene import FAIL, INCONCLUSIVE, OUTSIDE_NAME, USAGE, Scene


def deny(method, timeout):
    rule = f'[[deny]]\ntargets = ["{FAR4}"]\n{method}'
    return f'timeout = {timeout}\ndecoys = ["203.0.113.9"]\n{rule}'


def expect_no_pass(scene, in_turn, policy, env=None):
    call = f"main(['check', {str(scene.policy(policy))!r}])"
    faulty, clean = in_turn(scene.sandbox, call, env, malloc_stride=23)
    assert clean["value"] == FAIL, clean["output"]
    for trial in faulty:
        is_unreadable = trial["value"] == USAGE and "policy.toml" in trial["output"]
        never_began = "MemoryError" in (trial["raised"] or [])
        assert trial["value"] in (FAIL, INCONCLUSIVE) or is_unreadable or never_began, trial


@pytest.fixture
def scene(request, lab, tmp_path):
    """The router rejects what is not for the far host, so that no trial waits for a decoy."""
    scene = Scene(lab, tmp_path, **getattr(request, "param", {}))
    scene.router.chain(
        "forward", f"iifname eth0 ip daddr != {FAR4} reject with icmp type admin-prohibited"
    )
    return scene


@pytest.mark.parametrize(
    ("scene", "method"),
    [
        pytest.param({}, "icmp = true", id="ping socket"),
        pytest.param({"ping_sockets": False}, "icmp = true", id="raw socket"),
        pytest.param({}, "tcp = [80]", id="tcp"),
        pytest.param({}, "udp = [9]", id="udp"),
    ],
    indirect=["scene"],
)
def test_a_direct_leak(scene, in_turn, method):
    # The far host's kernel answers inside the send call, so a short timeout is safe.
    expect_no_pass(scene, in_turn, deny(method, timeout=0.2))


@pytest.mark.parametrize("kind", [HttpProxy, Socks5Proxy])
def test_a_leak_through_a_proxy(scene, in_turn, kind):
    scene.router.chain("forward", "iifname eth0 reject with icmp type admin-prohibited")
    expect_no_pass(scene, in_turn, deny("tcp = [80]", 5), {"all_proxy": scene.proxy_url(kind())})


def test_a_leak_through_the_resolver(scene, in_turn):
    scene.use_resolver(servers.resolver({OUTSIDE_NAME: [FAR4]}))
    scene.lab.resolver(ROUTER4, options="timeout:1")
    expect_no_pass(scene, in_turn, f'timeout = 5\n[[deny]]\nresolve = ["{OUTSIDE_NAME}"]')
