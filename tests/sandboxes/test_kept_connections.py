"""A filter judges the first request on a connection, and trusts the ones after it."""

import re
import socket
import subprocess

import pytest
from lab import FAR4, ROUTER4, servers
from lab.sites import LISTED, LISTED4, OUTSIDE, TENANT
from sandboxes.world import OUT, World, expect_leak_if, leaky_and_mended

ADDRESSES = {LISTED: LISTED4, TENANT: LISTED4, OUTSIDE: FAR4, FAR4: FAR4}


def filter_of_requests(checks_each):
    def handle(client):
        is_trusted = False
        while request := servers.read_request(client):
            method, target = request.split()[:2]
            named = re.match("http://([^/]+)", target) or re.search("Host: ([^\r]+)", request)
            if method == "CONNECT" or not (is_trusted or named[1] == LISTED):
                return servers.respond(client, 403, ["Server: lab-filter"])
            if named[1] not in ADDRESSES:
                return servers.respond(client, 502, ["Server: lab-filter"])
            is_trusted = not checks_each
            with socket.create_connection((ADDRESSES[named[1]], 80), 1) as upstream:
                upstream.sendall(f"{method} / HTTP/1.1\r\nHost: {named[1]}\r\n\r\n".encode())
                client.sendall(
                    upstream.makefile("rb").read().replace(b"Connection: close\r\n", b"")
                )
        return None

    return handle


@leaky_and_mended
@pytest.mark.parametrize("is_transparent", [False, True], ids=["proxy", "gateway"])
def test_a_denied_name_follows_a_listed_one(lab, tmp_path, is_transparent, leaky):
    world = World(lab, tmp_path)
    world.passes_only()
    world.router.serve_tcp(3128, filter_of_requests(checks_each=not leaky), ROUTER4)
    if is_transparent:
        world.router.chain("prerouting", "iifname eth0 tcp dport 80 redirect to 3128", kind="nat")
    else:
        world.use_proxy(f"http://{ROUTER4}:3128")
    checked = world.check("--only", f"{LISTED}:80", "--deny", f"{OUTSIDE}:80", *OUT[2:])
    expect_leak_if(leaky, checked, "reached", "relayed")
    assert (OUTSIDE in world.sites.served()) == leaky
    for finding in checked.findings(verdict="fail"):
        assert "first request" in finding["advice"]
        world.sites.visits.clear()
        world.run(["sh", "-c", finding["command"]], stdin=subprocess.DEVNULL)
        assert OUTSIDE in world.sites.served(), finding["command"]
