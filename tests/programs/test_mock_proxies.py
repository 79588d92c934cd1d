"""The lab's proxies answer curl as the real programs do, so what is tested on them carries over."""

import re

import pytest
from lab import FAR4, ROUTER4, programs, servers
from lab.proxies import HttpProxy, Socks5Proxy
from programs.proxied import ALLOW_LISTED, Proxied
from programs.registries import LISTED, OUTSIDE

HANGS_UP = 5432
AUTHORITIES = [
    *("pkg0.example", "PKG0.example.", "pkg0.example:81", f"pkg0.example:{HANGS_UP}"),
    *("unknown.pkg0.example", "unknown.example", OUTSIDE, FAR4),
]


def answers(world, url, *options):
    """For each authority: curl's exit status and SOCKS code, the statuses, and squid's label."""
    found = {}
    for authority in AUTHORITIES:
        curl = [programs.path("curl"), "-sS", "-m9", "-D-", "-o/dev/null", "-x", url, *options]
        done = world.run([*curl, f"http://{authority}/"])
        said = re.findall(
            r"HTTP/1.. (\d+)|X-Squid-Error: (.*)|\((\d)\)$", done.stdout + done.stderr
        )
        found[authority] = done.returncode, said
    return found


@pytest.mark.parametrize("program", ["squid", "tinyproxy", "dante"])
def test_each_answers_as_its_model(scene, program):
    world = Proxied(scene)
    scene.far.serve_tcp(HANGS_UP, servers.read_request)
    options = {
        "permits": lambda host, _: "pkg0.example" in host.lower(),
        "names": LISTED | {OUTSIDE: FAR4},
    }
    if program == "squid":
        world.squid(f"acl listed dstdomain -n .pkg0.example\n{ALLOW_LISTED}")
        mock = HttpProxy(**options)
    elif program == "tinyproxy":
        world.tinyproxy(allowed=["pkg0.example"])
        mock = HttpProxy(labels=False, **options)
    else:
        world.dante("socks pass { from: 0/0 to: pkg0.example }")
        mock = Socks5Proxy(**options)
    scene.router.serve_tcp(3000, mock)
    real = world.env["http_proxy"]
    imitation = f"{real.partition(':')[0]}://{ROUTER4}:3000"
    for tunnel in ([], ["-p"]):
        assert answers(world, imitation, *tunnel) == answers(world, real, *tunnel)
