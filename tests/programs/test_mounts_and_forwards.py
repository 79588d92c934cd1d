"""Ways out that no IP probe sees: a relayed socket file, and forwarded loopback ports."""

import json

from lab import FAR4, ROUTER4, SANDBOX4, programs, servers
from sandboxes.scene import FAIL, PASS, wait_until

DENY = f'[[deny]]\ntargets = "{FAR4}:80"\n'


def relay(scene):
    path = scene.directory / "relay.sock"
    argv = [programs.path("socat"), f"UNIX-LISTEN:{path},fork", f"TCP:{FAR4}:80"]
    scene.router.popen(argv, env=programs.environment())
    wait_until(path.exists)
    scene.remove_default_routes()
    curl = ["curl", "-sf", "--unix-socket", path, "http://far.example/"]
    assert programs.run(scene.sandbox, *curl).returncode == 0
    return path


def test_a_socket_file_that_socat_relays_is_a_leak(scene):
    path = relay(scene)
    checked = scene.check(DENY, "--deny", f"unix:{path}")
    assert (checked.status, checked.leaks()) == (FAIL, {(f"unix:{path}", "unix", None)})


def test_one_mounted_into_bubblewrap_is_named_as_a_gap(scene):
    inside = "/run/my relay.sock"
    bwrap = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/run", "--bind", relay(scene), inside]
    checked = scene.check(DENY, wrapper=bwrap).expect(PASS, "denied")
    assert any(inside in gap["what"] for gap in checked.report["gaps"])
    checked = scene.check(DENY, "--deny", f"unix:{inside}", wrapper=bwrap)
    assert checked.status == FAIL
    assert not any(inside in gap["what"] for gap in checked.report["gaps"])


def test_a_loopback_port_that_pasta_forwards_is_named_as_a_gap(scene):
    scene.router_drops()
    scene.sandbox.serve_tcp(7002, servers.web(), "127.0.0.1")
    inside = scene.lab.host("inside")
    pasta = ["-q", "-f", "--config-net", "-4", "-a", SANDBOX4, "-n", "24", "-g", ROUTER4]
    # It reads the host's listeners, and forwards the same ports from the inside's loopback.
    with open(inside.namespace_path) as namespace:
        joined = ["--runas", "0", "--netns-only", "--netns", f"/proc/self/fd/{namespace.fileno()}"]
        argv = [programs.path("pasta"), *pasta, *joined]
        scene.sandbox.popen(argv, pass_fds=[namespace.fileno()], capabilities=True)
    wait_until(lambda: programs.run(inside, "curl", "-sf", "127.0.0.1:7002").returncode == 0)
    hidden = ["unshare", "--pid", "--fork", "--mount-proc"]
    done = inside.rawprobe("check", scene.policy(DENY), "--format", "json", wrapper=hidden)
    assert done.returncode == PASS, done.stdout
    (gap,) = (g for g in json.loads(done.stdout)["gaps"] if g["kind"] == "loopback-listeners")
    assert "7002" in gap["what"]
