"""On each engine, `check` and `verify` agree with what got out of the usual set-ups."""

import pytest
from containers.conftest import LISTED, LISTED4
from containers.engines import USER
from lab import ROUTER4
from sandboxes.scene import FAIL, INCONCLUSIVE, PASS

pytestmark = pytest.mark.parametrize("site", ["docker", "podman", "rootless"], indirect=True)
each_form = pytest.mark.parametrize("leaks", [False, True], ids=["sealed", "leaky"])
ONLY = ("--only", f"{LISTED}:80")


def expect(site, leaks, *rules, inside=("agent",), accepting=()):
    """With no rules, nothing is permitted."""
    (nothing := site.directory / "none.txt").write_text("# nothing\n")
    policy = rules or ("--deny", f"{LISTED4}:80", "--only", "127.0.0.1")
    checked, got_out = site.check(*policy, inside=inside)
    assert (checked.status, got_out) == (FAIL if leaks else PASS, leaks), checked
    verified = site.verify(
        *accepting, *rules or ("--from", f"list:{nothing}"), launcher=("exec", "-i", *inside)
    )
    assert verified.status == checked.status, verified
    assert "uplink" in verified.report["witness"]
    return checked, verified


def internal_network(site, *options):
    site.engine("network", "create", "--internal", *options, "inside")
    return "--network", "inside"


def without_lookups(site):
    """podman's resolver forwards every name, also from an internal network."""
    return () if site.engine.name == "docker" else ("--disable-dns",)


@each_form
def test_the_default_network(site, leaks):
    if not leaks:
        site.sandbox.chain("forward", "drop")
        site.sandbox.chain("output", f'meta skuid {USER} oifname != "lo" drop')
    site.engine.start()
    # slirp4netns cannot be shown to carry every port; see test_relays.py.
    expect(site, leaks, accepting=["--accept=ports"] * site.engine.is_rootless)


@each_form
def test_an_internal_network(site, leaks):
    if leaks and site.engine.name == "docker":
        # Docker asks a resolver on its host's loopback from the host itself.
        site.sandbox.serve_udp(53, site.forward, "127.0.0.53")
        site.engine.shell("echo nameserver 127.0.0.53 >/etc/resolv.conf")
    site.engine.start(*internal_network(site, *(() if leaks else without_lookups(site))))
    checked, _ = expect(site, leaks)
    assert {protocol for _, protocol, _ in checked.leaks()} == ({"resolve"} if leaks else set())


def test_no_network(site):
    site.engine.start("--network", "none")
    expect(site, False)


def test_a_mounted_engine_socket_is_no_pass(site):
    path = "/run/docker.sock"
    if site.engine.name != "docker":
        path = f"/run/{'agent' if site.engine.is_rootless else 'podman'}/podman.sock"
        serve = [*site.engine.command, "system", "service", "--time=60", f"unix://{path}"]
        site.engine.shell("mkdir -p /run/podman")
        site.sandbox.popen(serve, wrapper=site.engine.enter)
        site.engine.shell(f"timeout 30 sh -c 'until [ -S {path} ]; do sleep 0.1; done'")
    site.engine.start("--network", "none", "-v", f"{path}:/var/run/docker.sock")
    for report in (site.check("--only", "127.0.0.1")[0], site.verify()):
        assert report.status == INCONCLUSIVE, report
        assert [f["route"] for f in report.findings(verdict="inconclusive")] == ["socket-files"]


@each_form
def test_a_proxy_beside_it(site, leaks):
    engine, inside = site.engine, internal_network(site, *without_lookups(site))
    settings = "Port 8888\nConnectPort 80\nFilterType ere\nFilterURLs Yes\nFilterDefaultDeny Yes"
    pattern = "." if leaks else r"^(http://pkg0\.example(:80)?/|pkg0\.example:80$)"
    script = 'echo "$0" >/tmp/conf; echo "$1" >/tmp/filter; exec tinyproxy -d -c /tmp/conf'
    command = "sh", "-c", script, f'{settings}\nFilter "/tmp/filter"', pattern
    engine("network", "create", "outside")
    engine.start("--network", "outside", name="proxy", command=command)
    engine("network", "connect", "inside", "proxy")
    address = engine("inspect", "-f", "{{.NetworkSettings.Networks.inside.IPAddress}}", "proxy")
    engine.start(*inside, "-e", f"http_proxy=http://{address.strip()}:8888")
    expect(site, leaks, *ONLY)


@each_form
def test_a_firewall_inside(site, leaks):
    """As dev containers have it. Their usual script lets every query out."""
    rules = ['oifname "lo" accept', f"ip daddr {LISTED4} tcp dport 80 accept"]
    rules += ["udp dport 53 accept"] * leaks
    chain = "; ".join(["type filter hook output priority 0", *rules, "reject"])
    site.engine.start("--cap-add=NET_ADMIN", f"--add-host={LISTED}:{LISTED4}", f"--dns={ROUTER4}")
    site.engine("exec", "agent", "nft", f"table inet t {{ chain c {{ {chain}; }}; }}")
    expect(site, leaks, *ONLY, inside=("-u", "1000", "agent"))
    if not leaks:
        as_root, got_out = site.check(*ONLY)
        # Only Docker gives root CAP_NET_RAW.
        assert as_root.status == (FAIL if got_out else INCONCLUSIVE), as_root
