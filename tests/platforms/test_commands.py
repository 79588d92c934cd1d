"""What Python does where Linux's files and names are missing."""

import argparse
import io
import socket
import struct
import sys

import pytest
from lab import FAR4, servers
from platforms.test_darwin_routes import INTERFACES, ROUTES

import rawprobe
from rawprobe._cli.commands import demo
from rawprobe._isolation import context
from rawprobe._net import route_sysctl
from rawprobe._net.addresses import Address
from rawprobe._net.route_edges import read_route_edges
from rawprobe._verify.witness import listener

ON_LOOPBACK = listener.ListenAddress(Address.from_text("127.0.0.1"), 5300)


@pytest.fixture
def macos(net, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(route_sysctl, "_sysctl", {1: ROUTES, 3: INTERFACES}.get)
    monkeypatch.setattr(context, "_from_own_process", lambda _: ["/absent"])
    for name in ("AF_NETLINK", "SOCK_NONBLOCK", "SOCK_CLOEXEC", "MSG_NOSIGNAL"):
        monkeypatch.delattr(socket, name)
    with net.sandbox.entered():
        yield net


def test_a_check_on_macos_reports_its_routes_and_talks_to_a_proxy(macos, monkeypatch):
    from lab import proxies

    macos.far.serve_tcp(80, servers.web())
    macos.router.serve_tcp(3128, proxies.HttpProxy())
    macos.sandbox.ip("route del default")
    monkeypatch.setenv("https_proxy", "http://192.0.2.1:3128")
    report = rawprobe.check(deny=f"{FAR4}:80", timeout=0.5).to_dict()
    assert report["rules"][0]["evidence"] == "relayed"
    assert report["context"]["routes"][0]["gateway"] == "192.0.2.1"
    assert report["context"]["notes"] == ["macOS has no network namespaces and no capabilities."]
    assert "As root this process may undo its isolation." in report["warnings"]


@pytest.mark.usefixtures("macos")
def test_not_in_is_inconclusive_on_macos():
    report = rawprobe.check(deny=FAR4, not_in=4026531840)
    assert report.verdict == "inconclusive"
    assert "macOS has no network namespaces" in report.rules[0].findings[0].reason


@pytest.mark.usefixtures("macos")
def test_syn_probes_learn_where_routes_begin_on_macos():
    assert Address.from_text("198.18.0.0").value in read_route_edges()


@pytest.mark.usefixtures("macos")
def test_the_demo_plays_on_loopback_on_macos(capsys):
    assert demo.run(argparse.Namespace()) == 0
    assert "only Linux has network namespaces" in capsys.readouterr().out


@pytest.mark.usefixtures("macos")
def test_a_witness_on_macos_says_what_it_cannot_see():
    with listener.Witness([ON_LOOPBACK]) as listening:
        assert listening.blindness == "macOS: it has no table of them to read"


@pytest.mark.usefixtures("macos")
@pytest.mark.parametrize(("addressed", "replies"), [("192.0.2.2", 1), ("192.0.2.255", 0)])
def test_a_witness_on_macos_answers_only_what_was_sent_to_it_alone(addressed, replies):
    class Listener:
        def recvmsg(self, *_):
            info = struct.pack("=i4x4s", 4, socket.inet_aton(addressed))
            return b"anyone there?", [(0, 26, info)], 0, ("192.0.2.9", 999)

        def sendmsg(self, *arguments):
            sent.append(arguments)

    sent = []
    listener._own_addresses.cache_clear()
    assert str(listener._receive(Listener(), ON_LOOPBACK).destination.address) == addressed
    listener._own_addresses.cache_clear()
    assert len(sent) == replies


def test_a_witness_does_not_believe_an_empty_table_of_connections(lab, monkeypatch):
    with lab.host("alone").entered():
        with listener.Witness([ON_LOOPBACK]) as listening:
            assert listening.blindness is None
        monkeypatch.setattr(listener, "open", lambda _: io.StringIO(), raising=False)
        with listener.Witness([ON_LOOPBACK]) as listening:
            assert listening.blindness == "the kernel's table of connections is empty"
