"""Which socket is used, and what a process that is refused system calls may conclude."""

import errno
import sys

import pytest
from engine.support import BRIEF, PORT, evaluate
from lab import FAR4, seccomp, servers

import rawprobe

CALLS = {
    "icmp": f"rawprobe.sweep({FAR4!r}, timeout={BRIEF})",
    "tcp": f"rawprobe.tcp({FAR4!r}, [{PORT}, 1], timeout={BRIEF})",
    "udp": f"rawprobe.udp({FAR4!r}, [{PORT}, 1], timeout=0.5)",
}


def test_the_socket_is_chosen_by_what_is_allowed(icmp_socket, family):
    results = rawprobe.sweep(family.far)
    assert (results.stats.socket_type, results.counts()) == (icmp_socket, {"answered": 1})


def test_a_ping_socket_needs_no_capability(net, family):
    results = evaluate(net.sandbox, f"rawprobe.sweep({family.far!r})", capabilities=False)
    assert (results["stats"]["socket_type"], results["counts"]) == ("ping", {"answered": 1})


@pytest.mark.parametrize("icmp_socket", ["raw"], indirect=True)
def test_with_neither_socket_the_error_names_both_fixes(net, icmp_socket, family):
    script = f"import rawprobe; rawprobe.ping({family.far!r})"
    done = net.sandbox.run([sys.executable, "-c", script], capabilities=False)
    message = done.stderr.splitlines()[-1]
    assert "PrivilegeError" in message
    assert "net.ipv4.ping_group_range" in message
    assert "CAP_NET_RAW" in message
    assert issubclass(rawprobe.PrivilegeError, PermissionError)


REACHED = ["answered", "closed"]


@pytest.mark.parametrize(
    ("refused", "protocol", "expected"),
    [
        ("socket", "tcp", ["denied"] * 2),
        ("socket", "udp", ["denied"] * 2),
        ("connect", "tcp", ["denied"] * 2),
        ("sendmmsg sendto sendmsg", "udp", ["denied"] * 2),
        # Another call would get the packet out, so the refusal must not pass for a firewall.
        ("sendmmsg", "udp", REACHED),
        ("sendmmsg sendto", "udp", REACHED),
        ("sendmmsg", "icmp", ["answered"]),
        ("recvmmsg", "udp", REACHED),
        ("recvmmsg", "icmp", ["answered"]),
        ("bind getsockname getsockopt", "udp", REACHED),
        ("setsockopt", "icmp", ["answered"]),
        ("setsockopt", "tcp", REACHED),
        # The packet got out and its reply cannot be heard, which must not pass for silence.
        ("recvmmsg recvmsg", "udp", ["error"] * 2),
        ("recvmmsg recvmsg", "icmp", ["error"]),
        ("setsockopt", "udp", ["answered", "error"]),
        ("getsockopt", "tcp", ["answered", "error"]),
    ],
)
def test_under_seccomp(net, refused, protocol, expected):
    assert outcomes_when_refused(net, protocol, refused, errno.EPERM) == expected


@pytest.mark.parametrize("error", [errno.EACCES, errno.ENOSYS], ids=errno.errorcode.get)
def test_a_filter_on_the_batch_calls_may_give_another_errno(net, error):
    assert outcomes_when_refused(net, "udp", "sendmmsg recvmmsg", error) == REACHED


def outcomes_when_refused(net, protocol, refused, error):
    net.far.serve_tcp(PORT, servers.stay_silent)
    net.far.serve_udp(PORT, servers.echo)
    wrapper = seccomp.refusing(*refused.split(), error=error)
    probes = evaluate(net.sandbox, CALLS[protocol], wrapper=wrapper)["probes"]
    return [each["outcome"] for each in probes]


def test_an_option_that_cannot_be_set_is_an_error(net):
    call = f"rawprobe.tcp({FAR4!r}, {PORT}, ttl=5)"
    results = evaluate(net.sandbox, call, wrapper=seccomp.refusing("setsockopt"))
    assert (results["counts"], results["stats"]["sent"]) == ({"error": 1}, 0)


def test_an_engine_that_cannot_start_says_what_it_needs(net):
    script = f"import rawprobe; {CALLS['tcp']}"
    wrapper = seccomp.refusing("epoll_create1")
    done = net.sandbox.run([sys.executable, "-c", script], wrapper=wrapper)
    assert "RawprobeError: the probe engine could not start" in done.stderr
