"""`doctor`."""

import argparse
import json
import socket
import sys

import pytest
from lab import seccomp

from rawprobe._cli.commands import doctor
from rawprobe._wire import CHECKSUM_PATH


@pytest.fixture
def host(lab):
    return lab.host("patient")


def examine(host, **options):
    done = host.rawprobe("doctor", "--format", "json", **options)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def having(works, report):
    return {(t["name"], t["family"]) for t in report["trials"] if t["works"] is works}


def both(*names):
    return {(name, family) for name in names for family in (4, 6)}


def test_everything_works_with_privilege_and_only_loopback_is_touched(net):
    net.sandbox.count("out", 'oifname != "lo" meta l4proto != icmpv6', hook="output")
    net.sandbox.count("pings", 'oifname != "lo" icmpv6 type echo-request', hook="output")
    report = examine(net.sandbox)
    assert having(True, report) == {
        *both("ping socket", "raw socket", "tcp", "udp", "error queue", "syn probes"),
        ("kernel timestamps", None),
        ("netlink", None),
    }
    assert (report["schema"], report["namespace"]) == (1, net.sandbox.namespace_id)
    assert report["checksum_path"] == CHECKSUM_PATH
    assert "CAP_NET_RAW" in report["capabilities"]
    assert net.sandbox.counters() == {"out": 0, "pings": 0}


def test_the_text_says_why_not_and_how(lab):
    host = lab.host("alone", ping_sockets=False)
    done = host.rawprobe("doctor", capabilities=False, wrapper=["prlimit", "--nofile=32:64"])
    assert done.stdout.splitlines()[1:] == [
        f"network namespace  {host.namespace_id} (for `check --not-in`)",
        "user ID            0",
        "capabilities       none",
        "descriptor limit   32, which commands raise toward 64; wide TCP runs will be slow until"
        " `ulimit -n`",
        "                   is higher",
        f"checksum path      {CHECKSUM_PATH}",
        "",
        "ping socket, IPv4  no   Permission denied (EACCES).",
        "ping socket, IPv6  no   Permission denied (EACCES).",
        " " * 24 + "Allow it with `sysctl -w net.ipv4.ping_group_range='0 2147483647'`.",
        "raw socket, IPv4   no   Operation not permitted (EPERM).",
        "raw socket, IPv6   no   Operation not permitted (EPERM).",
        " " * 24 + "Run with CAP_NET_RAW. Ping needs only one of a ping socket and a raw socket.",
        "tcp, IPv4          yes",
        "tcp, IPv6          yes",
        "udp, IPv4          yes",
        "udp, IPv6          yes",
        "error queue, IPv4  yes",
        "error queue, IPv6  yes",
        "kernel timestamps  yes",
        "netlink            yes",
        "syn probes, IPv4   no   This process lacks the privilege.",
        "syn probes, IPv6   no   This process lacks the privilege.",
        " " * 24 + "Run with CAP_NET_RAW, or leave out `--syn`. Connects need no privilege.",
    ]
    assert done.returncode == 0


def test_with_loopback_down_nothing_is_claimed(host):
    host.ip("address flush dev lo", "link set lo down")
    report = examine(host)
    assert (having(True, report), having(False, report)) == ({("netlink", None)}, set())
    assert all("ip link set lo up" in t["remedy"] for t in report["trials"] if not t["works"])


def test_seccomp_that_refuses_every_socket(host):
    report = examine(host, wrapper=seccomp.refusing("socket"))
    assert {(t["works"], t["reason"]) for t in report["trials"]} == {
        (False, "Operation not permitted (EPERM).")
    }


@pytest.mark.parametrize(
    ("wrapper", "broken"),
    [
        (seccomp.refusing("socket", first_argument=socket.AF_NETLINK), {("netlink", None)}),
        (seccomp.refusing("epoll_create1"), both("tcp", "udp", "error queue", "syn probes")),
    ],
    ids=["netlink", "epoll"],
)
def test_seccomp_that_refuses_one_thing(host, wrapper, broken):
    report = examine(host, wrapper=wrapper)
    assert (having(False, report), having(None, report)) == (broken, set())


def test_seccomp_that_refuses_socket_options(host):
    report = examine(host, wrapper=seccomp.refusing("setsockopt"))
    assert having(False, report) >= {*both("error queue"), ("kernel timestamps", None)}
    assert having(True, report) >= both("tcp")


def test_on_macos_it_names_nothing_that_only_linux_has(host, monkeypatch, capsys):
    def refuse(*_):
        raise PermissionError(1, "Operation not permitted")

    with host.entered(), monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(socket, "socket", refuse)
        assert doctor.run(argparse.Namespace(format="text")) == 0
    text = capsys.readouterr().out
    assert text.count("Run as root") == 2
    for word in ("CAP_", "capabilities", "namespace", "/proc", "seccomp", "sysctl", "netlink"):
        assert word not in text
