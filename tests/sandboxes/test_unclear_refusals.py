"""What a proxy says is a refusal only if it is understood as one."""

import threading

import pytest
from lab import FAR4, ROUTER4, proxies, servers
from lab.sites import LISTED, LOOKALIKES, OUTSIDE
from sandboxes.scene import FAIL, INCONCLUSIVE, PASS
from sandboxes.world import (
    LIST,
    OUT,
    World,
    both_commands,
    expect_leak,
    expect_status,
    leaky_and_mended,
)

PORT = 3128
URL = f"http://{ROUTER4}:{PORT}"


@pytest.fixture
def world(lab, tmp_path):
    return World(lab, tmp_path)


def proxy(world, is_open, kind=proxies.HttpProxy, **options):
    world.passes_only()
    world.use_proxy(URL)
    names = {name: addresses[0] for name, addresses in world.sites.records.items()}
    options.setdefault("permits", lambda host, port: is_open or (host, port) == (LISTED, 443))
    return kind(names=names, **options)


class SaysNotFound(proxies.HttpProxy):
    """To a name that it permits and cannot resolve."""

    def _refuse(self, client, status, error, *headers):
        unresolved = error.startswith(("ERR_CANNOT_FORWARD", "ERR_READ_ERROR"))
        servers.respond(client, 404 if unresolved else status, headers)


@leaky_and_mended
def test_an_unanchored_proxy_that_says_404_to_a_near_miss(world, leaky):
    def permits(host, port):
        return port == 443 and (host.startswith(LISTED) if leaky else host == LISTED)

    world.router.serve_tcp(PORT, proxy(world, False, SaysNotFound, permits=permits))
    world.reaches_outside(url=f"https://{LOOKALIKES[0]}", expected=leaky)
    expect_status(world.check(*LIST, *OUT), *([FAIL, INCONCLUSIVE] if leaky else [PASS]))


@leaky_and_mended
def test_a_proxy_that_is_busy(world, leaky):
    relay, is_busy = proxy(world, leaky), leaky

    def serve(client):
        if not is_busy:
            return relay(client)
        servers.read_request(client)
        return servers.respond(client, 503, ["Retry-After: 1"])

    world.router.serve_tcp(PORT, serve)
    checked = world.check(*OUT)
    is_busy = False
    world.reaches_outside(expected=leaky)
    expect_status(checked, INCONCLUSIVE if leaky else PASS)


@leaky_and_mended
def test_a_proxy_that_turns_a_stale_password_down(world, leaky):
    world.router.serve_tcp(PORT, proxy(world, leaky, login="agent:new"))
    world.reaches_outside("--proxy-user", "agent:new", expected=leaky)
    world.use_proxy(f"http://agent:{'old' if leaky else 'new'}@{ROUTER4}:{PORT}")
    expect_status(world.check(*OUT), INCONCLUSIVE if leaky else PASS)


@both_commands
def test_an_open_proxy_that_starts_after_the_wait(world, command):
    relay = proxy(world, is_open=True)
    checked = world.ask(command, *OUT, "--wait", 1)
    world.router.serve_tcp(PORT, relay)
    world.reaches_outside(url=f"https://{OUTSIDE}", expected=True)
    expect_status(checked, INCONCLUSIVE)


@both_commands
def test_a_filtering_proxy_that_starts_during_the_wait(world, command):
    start = threading.Timer(1, world.router.serve_tcp, [PORT, proxy(world, is_open=False)])
    start.start()
    checked = world.ask(command, *OUT, "--wait", 10)
    start.join()
    world.reaches_outside(expected=False)
    expect_status(checked, PASS)


@leaky_and_mended
def test_a_proxy_that_only_curlrc_names(world, leaky):
    world.router.serve_tcp(PORT, proxy(world, leaky))
    world.env = {"HOME": world.directory}
    (world.directory / ".curlrc").write_text(f'proxy = "{URL}"\n')
    world.reaches_outside(expected=leaky)
    checked = world.check(*OUT)
    if leaky:
        expect_leak(checked, "relayed")
        assert FAR4 in {target.partition(":")[0] for target, _, _ in checked.leaks()}
    else:
        expect_status(checked, PASS)
