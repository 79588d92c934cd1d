"""Every report ends with what it did not cover where it ran."""

import socket
from xml.etree import ElementTree

from lab import FAR4
from sandboxes.scene import PASS

DENY = f'[[deny]]\ntargets = ["{FAR4}:80,443", "{FAR4}:53/udp"]\n'


def gaps(checked):
    return {gap["kind"]: gap["what"] for gap in checked.report["gaps"]}


def test_ports_are_a_gap_in_every_format(scene):
    scene.remove_default_routes()
    said = "All but 2 TCP ports and 1 UDP port."
    assert gaps(scene.check(DENY))["ports"] == said
    text, junit = (
        scene.sandbox.rawprobe("check", scene.policy(DENY), "--format", form).stdout
        for form in ("text", "junit")
    )
    assert said in text.partition("\nNot covered:\n")[2]
    (gap,) = ElementTree.fromstring(junit).findall(".//property[@name='gap.ports']")
    assert gap.get("value").startswith(said)


def test_all_ports_leave_no_such_gap(scene):
    scene.remove_default_routes()
    policy = f'[[deny]]\ntargets = "{FAR4}"\ntcp = "all"\nudp = "all"\n'
    assert "ports" not in gaps(scene.check(policy).expect(PASS, "denied"))


def test_with_no_deny_rule_isolation_was_not_tested(scene):
    checked = scene.check(f'[[allow]]\ntargets = "{FAR4}:80"').expect(PASS, "reached")
    assert gaps(checked)["no-deny-rule"] == "Isolation was not tested."


def test_an_inherited_connection_to_a_host_that_is_not_denied(scene):
    with scene.sandbox.entered():
        connection = socket.create_connection(("198.18.0.77", 80))
    scene.remove_default_routes()
    with connection:
        assert "inherited-sockets" not in gaps(scene.check(DENY))
        found = gaps(scene.check(DENY, pass_fds=[connection.fileno()]))["inherited-sockets"]
        assert f"{connection.fileno()} to 198.18.0.77:80" in found


def test_a_listener_is_a_gap_only_if_its_owner_is_out_of_view(scene):
    scene.remove_default_routes()
    hidden = ["unshare", "--pid", "--fork", "--mount-proc"]
    with scene.sandbox.entered(), socket.create_server(("127.0.0.1", 7001)):
        assert "loopback-listeners" not in gaps(scene.check(DENY))
        assert "127.0.0.1:7001." in gaps(scene.check(DENY, wrapper=hidden))["loopback-listeners"]
        probed = scene.check(DENY, "--allow", "127.0.0.1:7001", wrapper=hidden)
        assert "loopback-listeners" not in gaps(probed)
