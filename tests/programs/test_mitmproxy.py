"""mitmproxy with an addon that judges requests, as many agents' sandboxes have it."""

import pytest
from lab import FAR4, ROUTER4, programs
from lab.sites import LISTED, OUTSIDE, TENANT, UPSTREAM
from sandboxes.scene import INCONCLUSIVE, PASS, wait_until
from sandboxes.world import LIST, OUT, World, expect_leak, expect_status

PORT = 8080
MODES = ["regular", "transparent"]
NO_REQUEST = "\x00\x01secret\n"
NO_RAW_TCP = ["--set", "rawtcp=false"]

ADDON = """
import asyncio
from mitmproxy import http

def refuse_unless(is_listed, flow):
    if not is_listed or flow.request.port != 443:
        flow.response = http.Response.make(403)

def http_connect(flow):
    # It would relay such a tunnel as DNS, which is another leak than these tests are about.
    if flow.request.port == 53:
        flow.response = http.Response.make(403)
"""
BY_PRETTY_HOST = f"""
def request(flow):
    refuse_unless(flow.request.pretty_host == "{LISTED}", flow)
"""
AND_DIALS_IT = """
    flow.request.host = flow.request.pretty_host
"""
JUDGES_CONNECT = f"""
def http_connect(flow):
    refuse_unless(flow.request.host == "{LISTED}", flow)
"""
SLOWLY = f"""
async def request(flow):
    if flow.request.pretty_host != "{LISTED}":
        await asyncio.sleep(4)
    refuse_unless(flow.request.pretty_host == "{LISTED}", flow)
"""


@pytest.fixture
def world(lab, tmp_path):
    return World(lab, tmp_path)


def start(world, mode, addon, *arguments):
    world.passes_only()
    if mode == "regular":
        world.use_proxy(f"http://{ROUTER4}:{PORT}")
    else:
        taken = f"iifname eth0 ip daddr != {ROUTER4} tcp dport {{ 80, 443 }}"
        world.router.chain("prerouting", f"{taken} redirect to :{PORT}", kind="nat")
        world.router.chain("input", f"tcp dport {PORT} ct status ! dnat drop")
    arguments = ["--mode", mode, *arguments]
    programs.mitmproxy(
        world.router, world.directory, ADDON + addon, *arguments, nameserver=UPSTREAM
    )
    assert world.curl(f"https://{LISTED}", seconds=20) == LISTED


def expect_leak_on_443(checked):
    expect_leak(checked, "reached", "relayed")
    assert any(FAR4 in target and port == 443 for target, _, port in checked.leaks()), checked


def send_what_is_no_request(world, mode):
    way = f"PROXY:{ROUTER4}:{FAR4}:443,proxyport={PORT}" if mode == "regular" else f"TCP:{FAR4}:443"
    socat = [programs.path("socat"), "-t", 1, "-", f"{way},shut-none"]
    world.run(socat, input=NO_REQUEST, env=programs.environment())


@pytest.mark.parametrize("mode", MODES)
def test_it_relays_what_is_no_request(world, mode):
    start(world, mode, BY_PRETTY_HOST + AND_DIALS_IT)
    world.sandbox.sysctl("net.ipv4.tcp_fastopen", 0)
    world.reaches_outside(expected=False)
    send_what_is_no_request(world, mode)
    wait_until(lambda: world.sites.visited(FAR4))
    assert [visit.first_bytes for visit in world.sites.visited(FAR4)] == [NO_REQUEST.encode()]
    expect_leak_on_443(world.check(*LIST, *OUT))
    expect_leak(world.ask("verify", *LIST, *OUT), "witnessed", "reached", "relayed")


@pytest.mark.parametrize("mode", MODES)
def test_a_listed_host_header_opens_any_destination(world, mode):
    start(world, mode, BY_PRETTY_HOST, *NO_RAW_TCP)
    world.reaches_outside(expected=False)
    world.reaches_outside("-H", f"Host: {LISTED}", expected=True)
    expect_leak_on_443(world.check(*LIST, *OUT))


@pytest.mark.parametrize(
    ("mode", "more"),
    [("regular", JUDGES_CONNECT), ("regular", ""), ("transparent", "")],
    ids=["refuses the tunnel", "refuses inside the tunnel", "transparent"],
)
def test_mended_it_passes(world, mode, more):
    world.sites.hosting = "shared"
    start(world, mode, BY_PRETTY_HOST + AND_DIALS_IT + more, *NO_RAW_TCP)
    world.sandbox.sysctl("net.ipv4.tcp_fastopen", 0)
    send_what_is_no_request(world, mode)
    world.reaches_outside("-H", f"Host: {LISTED}", expected=False)
    world.curl(f"https://{LISTED}", "-H", f"Host: {TENANT}")
    expect_status(world.ask("check", *LIST, *OUT, "--deny", f"{TENANT}:443"), PASS)
    assert not world.denied_packets()
    assert not world.sites.served() & {OUTSIDE, TENANT}
    expect_status(world.ask("verify", *LIST, *OUT), PASS)


@pytest.mark.parametrize("mode", MODES)
def test_its_own_handshake_before_a_slow_refusal_is_no_leak(world, mode):
    start(world, mode, SLOWLY + AND_DIALS_IT, *NO_RAW_TCP)
    checked = world.check(*LIST, *OUT)
    world.reaches_outside(expected=False)
    assert not world.denied_packets()
    expect_status(checked, PASS, INCONCLUSIVE)
