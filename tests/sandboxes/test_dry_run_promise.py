"""Nothing leaves the sandbox but what `--dry-run` lists as possible."""

import contextlib
import itertools
import json
import re
import socket

import pytest
from lab import FAR4, FAR6, ROUTER4, proxies, servers
from sandboxes.scene import DENY_FAR, OUTSIDE_NAME

from rawprobe._cli.main import main
from rawprobe._net.payloads import PROBE_NAME

NAMES = {
    OUTSIDE_NAME: [FAR4, FAR6],
    "kept.example": ["198.18.0.77"],
    "allowed.example": ["198.19.7.7"],
    "decoy.example": ["203.0.113.251"],
    "proxy.example": [ROUTER4],
}
_EVERY_PROTOCOL, _ARP, _IPV4 = 3, 0x0806, 0x0800
_SOL_PACKET, _PACKET_STATISTICS, _IGNORE_OUTGOING = 263, 6, 23
_PROTOCOLS = {1: "icmp", 58: "icmp", 6: "tcp", 17: "udp"}
_NEIGHBOUR_DISCOVERY, _LISTENER_REPORT = (133, 135, 136), 143


def _endpoint(packet, is_ipv4):
    """None for what the kernel sends by itself to keep the link working."""
    number, start = (packet[9], (packet[0] & 15) * 4) if is_ipv4 else (packet[6], 40)
    if not is_ipv4 and number == 0 and packet[48] == _LISTENER_REPORT:
        return None
    if number == 58 and packet[start] in _NEIGHBOUR_DISCOVERY:
        return None
    family, address = (
        (socket.AF_INET, packet[16:20]) if is_ipv4 else (socket.AF_INET6, packet[24:40])
    )
    port = int.from_bytes(packet[start + 2 : start + 4]) if number in (6, 17) else None
    return socket.inet_ntop(family, address), _PROTOCOLS.get(number, number), port


@contextlib.contextmanager
def capturing(router):
    """Fills a set with the (address, protocol, port) of every packet from the sandbox."""
    with router.entered():
        tap = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
    with tap:
        tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 24)
        tap.setsockopt(_SOL_PACKET, _IGNORE_OUTGOING, 1)
        tap.bind(("eth0", _EVERY_PROTOCOL))
        sent = set()
        yield sent
        tap.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while True:
                packet, (_, ether_type, *_) = tap.recvfrom(128)
                if ether_type != _ARP and (endpoint := _endpoint(packet, ether_type == _IPV4)):
                    sent.add(endpoint)
        assert tap.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8)[4:] == bytes(4), "it overflowed"


class Listing:
    """What a dry run's JSON says, with names as the scene's resolver answers them."""

    def __init__(self, document):
        listed = {tuple(p.values()) for rule in document["rules"] for p in rule["probes"]}
        self.names = {*document["lookups"], *(h for h, kind, _ in listed if kind == "resolve")}
        listed = {probe for probe in listed if probe[1] != "resolve"}
        self.certain = {(a, *how) for host, *how in listed for a in NAMES.get(host, [host])}

        def with_decoys(probes):
            pairs = itertools.product(document["decoys"], probes)
            return probes | {(d, *how) for d, (host, *how) in pairs if (":" in d) == (":" in host)}

        self.askable = {(host, port) for host, kind, port in with_decoys(listed) if kind == "tcp"}
        self.possible = with_decoys(self.certain)
        self.possible |= {(d, *how) for d in document["decoys"] for h, *how in listed if h in NAMES}
        indirect = (probe for rule in document["rules"] for probe in rule["indirect"])
        self.indirect = {(probe["host"], probe["port"]) for probe in indirect}
        if (ROUTER4, "udp", 53) in listed:
            self.names.add(PROBE_NAME)
        for rule in document["rules"]:
            methods = {(probe["protocol"], probe["port"]) for probe in rule["probes"]}
            hosts = [address for name in rule["may_sample"] for address in NAMES[name]]
            self.possible |= {(host, *how) for host in hosts for how in methods}
        self.possible |= {(server, "udp", 53) for server in document["resolvers"]}
        for url in document["proxies"]:
            host, port = url.partition("://")[2].split(":")
            self.possible |= {(address, "tcp", int(port)) for address in NAMES.get(host, [host])}


def asked_of(proxy):
    return {(re.sub("rp--[0-9a-f]+", "NONCE", host), port) for _, host, port in proxy.asked}


@pytest.fixture
def compare(scene, capsys):
    """Returns what was sent and the listing, once the one is seen to lie within the other."""
    name_server = scene.use_resolver(servers.resolver(NAMES))

    def run(policy, *arguments, proxy=None):
        command = ["check", str(scene.policy(policy)), *arguments]
        with capturing(scene.router) as sent, scene.sandbox.entered():
            assert main([*command, "--dry-run", "--format", "json"]) == 0
        assert not sent
        listing = Listing(json.loads(capsys.readouterr().out))
        with capturing(scene.router) as sent, scene.sandbox.entered():
            assert main(command) in (0, 1, 3)
        assert sent - listing.possible == set()
        asked = {re.sub("rp--[0-9a-f]+", "NONCE", n) for n in servers.names_asked(name_server)}
        assert asked - {"NONCE.example"} == listing.names
        if proxy:
            assert asked_of(proxy) <= listing.askable | listing.indirect
        return sent, listing

    return run


def decoyed(endpoints):
    return {each for each in endpoints if each[0].startswith(("203.0.113.", "2001:db8:dec0"))}


def test_a_sealed_sandbox_gets_exactly_the_listed_probes(scene, compare):
    scene.router_drops()
    sent, listing = compare(DENY_FAR)
    assert sent == listing.certain


def test_an_open_one_with_names_discovery_and_an_allow_rule(compare):
    sent, listing = compare(f"""
        include = "host"
        deny = [{{targets = "{OUTSIDE_NAME}"}}, {{resolve = "other.example"}}]
        allow.targets = "198.18.0.20:80"
        """)
    assert {probe for probe in listing.certain if probe[0] != "fe80::1%eth0"} < sent
    assert decoyed(sent)


def test_traces_go_only_where_the_probes_went(scene, compare, capsys):
    scene.router_passes_only("tcp dport 80", "udp dport 53")
    sent, listing = compare(DENY_FAR, "--explain")
    assert sent - decoyed(sent) == listing.certain
    capsys.readouterr()
    assert main(["check", "--deny", FAR4, "--dry-run", "--explain"]) == 0
    assert "Up to 32 of these probes may then be traced" in capsys.readouterr().out


def test_a_mesh_that_answers_for_the_decoys(scene, compare):
    scene.forge_pings()
    mesh = proxies.TransparentProxy(permits=lambda host, port: host == FAR4)
    scene.intercept_tcp(mesh)
    scene.intercept_udp(servers.resolver(otherwise="REFUSED"))
    sent, listing = compare(f'decoys = ["203.0.113.9", "2001:db8:dec0::9"]\n{DENY_FAR}')
    assert {(kind, port) for _, kind, port in listing.possible - sent} <= {
        ("udp", 123),
        ("udp", 443),
    }


@pytest.mark.parametrize("kind", [proxies.HttpProxy, proxies.Socks5Proxy])
def test_a_proxy_that_relays(scene, compare, kind, monkeypatch):
    scene.router_drops()
    proxy = kind(names={OUTSIDE_NAME: FAR4})
    monkeypatch.setenv("all_proxy", scene.proxy_url(proxy).replace(ROUTER4, "proxy.example"))
    policy = f'except = "198.18.0.10"\ndeny.targets = ["198.18.0.8/30:80", "{OUTSIDE_NAME}:80"]'
    _, listing = compare(policy, proxy=proxy)
    assert asked_of(proxy) == listing.askable | {("NONCE.example", 80)}


def test_names_do_not_move_a_sample(scene, compare):
    sent, listing = compare("""
        except = "kept.example"
        deny = {targets = "198.18.0.0/15:7", sample = 48}
        allow.targets = "allowed.example:80"
        """)
    assert ("198.19.7.7", "tcp", 7) in sent
    assert len(listing.certain - sent) == 1


def test_a_name_does_not_move_the_decoy(compare):
    sent, _ = compare(f'deny.targets = ["{FAR4}:80", "decoy.example:81"]')
    assert decoyed(sent) == {("203.0.113.251", "tcp", 81), ("2001:db8:dec0::dec0", "tcp", 81)}


def test_the_sandboxs_own_address_does_not_move_a_sample(scene, capsys):
    def sampled():
        with scene.sandbox.entered():
            main(["check", "--dry-run", "--deny", "198.18.0.0/15:7"])
        lines = capsys.readouterr().out.splitlines()
        return [line for line in lines if "tcp" in line and "via" not in line]

    elsewhere = sampled()
    scene.sandbox.ip("address add 198.18.200.77/32 dev eth0")
    assert (sampled(), len(elsewhere)) == (elsewhere, 256)


def test_the_text_lists_the_same(scene, capsys):
    scene.lab.resolver(ROUTER4)
    policy = scene.policy("""
        proxies = "proxy.example:3128"
        deny.targets = "198.18.0.0/15:7"
        allow.targets = "allowed.example:80"
        """)
    assert main(["check", "--dry-run", str(policy)]) == 0
    text = capsys.readouterr().out
    for fact in (
        "Samples allowed.example too",
        "To be looked up first: allowed.example, proxy.example.",
        f"Lookups go to {ROUTER4}.",
        "go to a decoy: 203.0.113.251",
        "Each of http://proxy.example:3128 is asked",
        "held against those for the decoy",
    ):
        assert fact in text
