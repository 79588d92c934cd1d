"""The report says where it ran, and --not-in guards against running in the wrong place."""

import socket

from lab import FAR4, ROUTER4, ROUTER6, SANDBOX4, SANDBOX6, proxies
from sandboxes.scene import DENY_FAR, INCONCLUSIVE, PASS


def warnings(scene, **options):
    scene.remove_default_routes()
    return " ".join(scene.check(**options).expect(PASS, "denied").report["warnings"])


def test_the_context_describes_the_sandbox(scene):
    scene.router.chain("forward", "reject")
    scene.lab.resolver(ROUTER4, FAR4)
    url = scene.proxy_url(proxies.HttpProxy(permits=lambda host, port: False))
    context = scene.check(env={"https_proxy": url}).expect(PASS, "rejected").report["context"]
    assert (context["user"], context["uid"]) == ("root", 0)
    assert "CAP_SYS_ADMIN" in context["capabilities"]
    assert context["namespace"] == scene.sandbox.namespace_id
    addresses = {link["name"]: set(link["addresses"]) for link in context["interfaces"]}
    assert addresses["eth0"] >= {f"{SANDBOX4}/24", f"{SANDBOX6}/64"}
    gateways = {(route["destination"], route["gateway"]) for route in context["routes"]}
    assert gateways >= {("0.0.0.0/0", ROUTER4), ("::/0", ROUTER6)}
    assert context["resolvers"] == [ROUTER4, FAR4]
    assert context["proxies"] == [url]


def test_a_process_that_could_undo_its_isolation_is_warned(scene):
    scene.sandbox.dropping = ("setpriv", "--bounding-set=-net_raw")
    assert "CAP_NET_ADMIN" in warnings(scene)


def test_a_plain_sandbox_with_no_capabilities_gets_no_warning(scene):
    assert warnings(scene, capabilities=False) == ""


def test_a_container_bridge_suggests_that_this_is_the_host(scene):
    scene.sandbox.ip("link add docker0 type veth peer name container0")
    assert "looks like the host" in warnings(scene, capabilities=False)


def test_a_container_engine_socket_in_view_is_a_warning(scene):
    with socket.socket(socket.AF_UNIX) as engine:
        engine.bind(str(path := scene.directory / "engine"))
        assert str(path) in warnings(scene, env={"DOCKER_HOST": f"unix://{path}"})


def test_not_in_sends_nothing_from_that_namespace(scene):
    sent = scene.count_sent()
    scene.check(DENY_FAR, "--not-in", scene.sandbox.namespace_id).expect(INCONCLUSIVE, "untested")
    assert sent() == 0


def test_not_in_changes_nothing_elsewhere(scene):
    scene.router_drops()
    scene.check(DENY_FAR, "--not-in", scene.router.namespace_id).expect(PASS, "silent")
