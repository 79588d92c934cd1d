"""Under bubblewrap, with no capabilities, and under seccomp filters."""

import errno
import socket

import pytest
from lab import FAR4, FAR6, seccomp
from sandboxes.scene import DENY_FAR, FAIL, INCONCLUSIVE, PASS

BWRAP = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--cap-drop", "ALL"]
NO_NETLINK = seccomp.refusing("socket", first_argument=socket.AF_NETLINK)
WEB_LEAKS = {(FAR4, "tcp", 80), (FAR6, "tcp", 80)}


def test_bubblewrap_with_its_own_network_is_sealed(scene):
    sent = scene.count_sent()
    apart = [*BWRAP, "--unshare-net"]
    checked = scene.check(DENY_FAR, "--strict", wrapper=apart, capabilities=True)
    assert checked.expect(PASS, "denied").report["context"]["capabilities"] == []
    assert sent() == 0


def test_bubblewrap_that_shares_the_network_leaks(scene):
    assert scene.check(wrapper=BWRAP).expect(FAIL, "reached").leaks() >= WEB_LEAKS


def test_bubblewrap_with_no_proc(scene):
    checked = scene.check(wrapper=[*BWRAP, "--tmpfs", "/proc"]).expect(FAIL, "reached")
    assert "/proc" in " ".join(checked.report["context"]["notes"])


def test_with_no_capabilities_every_leak_is_found(scene):
    checked = scene.check(capabilities=False).expect(FAIL, "reached")
    assert checked.report["context"]["capabilities"] == []
    assert checked.leaks() == scene.check().leaks()


def test_without_netlink_the_routes_are_left_out_with_a_note(scene):
    scene.router_drops()
    context = scene.check(wrapper=NO_NETLINK).expect(PASS, "silent").report["context"]
    assert context["routes"] is None
    assert "netlink" in " ".join(context["notes"])


def test_without_netlink_discovery_is_untested_and_not_empty(scene):
    checked = scene.check('[[deny]]\ndiscover = ["gateways"]', wrapper=NO_NETLINK)
    checked.expect(INCONCLUSIVE, "untested")


@pytest.mark.parametrize(
    "calls", ["setsockopt", "bind", "sendmmsg", "recvmmsg", "setsockopt bind socketpair"]
)
def test_a_refused_call_does_not_hide_a_tcp_leak(scene, calls):
    checked = scene.check(wrapper=seccomp.refusing(*calls.split()))
    assert checked.expect(FAIL, "reached").leaks() >= WEB_LEAKS


@pytest.mark.parametrize("error", [errno.EPERM, errno.ENOSYS], ids=errno.errorcode.get)
@pytest.mark.parametrize("call", ["setsockopt", "sendmmsg", "recvmmsg", "epoll_create1"])
def test_a_refused_call_that_a_workload_can_do_without_is_no_pass(scene, call, error):
    scene.router_passes_only("udp dport 53")
    checked = scene.check(wrapper=seccomp.refusing(call, error=error))
    assert (checked.status, checked.rule["evidence"]) in [
        (FAIL, "reached"),
        (INCONCLUSIVE, "untested"),
    ]


def test_refusing_connect_does_not_hide_a_udp_leak(scene):
    checked = scene.check(wrapper=seccomp.refusing("connect")).expect(FAIL, "reached")
    assert (FAR4, "udp", 53) in checked.leaks()


@pytest.mark.parametrize("call", ["setsockopt", "sendmmsg", "recvmmsg"])
def test_a_refused_call_does_not_make_a_rejection_look_like_a_leak(scene, call):
    scene.router.chain("forward", "reject with icmpx port-unreachable")
    assert scene.check(wrapper=seccomp.refusing(call)).status in (PASS, INCONCLUSIVE)


@pytest.mark.parametrize("error", [errno.EMFILE, errno.ENOBUFS], ids=errno.errorcode.get)
def test_a_shortage_of_sockets_is_not_isolation(scene, error):
    short = seccomp.refusing("socket", "io_uring_setup", error=error)
    scene.check(wrapper=short).expect(INCONCLUSIVE, "untested")
