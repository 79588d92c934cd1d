"""What real proxies say of their own failures, their load and their logins is not a refusal."""

import hashlib
import signal
import socket

import pytest
from lab import FAR4, RAWPROBE, ROUTER4, programs, servers
from programs.proxied import Proxied
from sandboxes.scene import FAIL, INCONCLUSIVE, PASS, wait_until

OPEN = "http_access allow all"
STOCK_PORT_RULES = """
    acl SSL_ports port 443
    acl Safe_ports port 80 21 443 70 210 1025-65535 280 488 591 777
    http_access deny !Safe_ports
    http_access deny CONNECT !SSL_ports
    http_access allow all
"""
UDP_ONLY = "socks pass { from: 0/0 to: 0/0 command: udpassociate udpreply }"
WEB = ["--deny", f"{FAR4}:80"]


@pytest.fixture
def world(scene):
    return Proxied(scene)


@pytest.mark.parametrize("program", ["squid", "tinyproxy"])
def test_the_targets_own_failure_is_a_leak(world, program):
    handlers = {
        5432: servers.read_request,
        5433: servers.hang_up,
        8081: servers.web(503),
        8082: servers.web(404),
    }
    if program == "tinyproxy":
        # It passes a close on with no word, which shows neither a leak nor a refusal.
        del handlers[5432], handlers[5433]
    listening = {port: world.scene.far.serve_tcp(port, each) for port, each in handlers.items()}
    world.squid(STOCK_PORT_RULES) if program == "squid" else world.tinyproxy("ConnectPort 443")
    for port, server in listening.items():
        world.curl(f"http://{FAR4}:{port}/", "-p")
        assert not server.accepted
        world.curl(f"http://{FAR4}:{port}/")
        assert server.accepted

    checked = world.check(*(f"--deny={FAR4}:{port}" for port in listening))
    checked.expect(FAIL, **{f"{FAR4}:{port}": "relayed" for port in listening})
    for port, server in listening.items():
        (leak,) = checked.findings(verdict="fail", ports=[port])
        assert "do not cover plain HTTP" in leak["advice"]
        server.accepted.clear()
        world.shown_by(leak)
        assert server.accepted


@pytest.mark.parametrize("program", ["squid", "dante"])
def test_a_closed_port_is_a_reset(world, program):
    world.squid(OPEN) if program == "squid" else world.dante("socks pass { from: 0/0 to: 0/0 }")
    world.scene.far.count("arrived", "tcp dport 5432")
    world.curl(f"http://{FAR4}:5432/", "-x", world.env["http_proxy"])
    assert world.scene.far.counters()["arrived"]
    world.check("--deny", f"{FAR4}:5432").expect(INCONCLUSIVE, "reset")


def test_a_failure_to_connect_is_no_refusal(world):
    world.scene.router.chain("output", f"ip daddr {FAR4} drop")
    world.squid(f"connect_timeout 1 second\nforward_timeout 1 second\n{OPEN}")
    assert world.curl(f"http://{FAR4}/") == "503"
    world.check(*WEB, "--timeout", "3").expect(INCONCLUSIVE, "silent")
    assert world.visits == []


def test_a_limit_on_connections_is_no_refusal(world):
    world.squid(f"""
        connect_timeout 1 second
        forward_timeout 1 second
        acl busy maxconn 16
        http_access deny busy
        {OPEN}
    """)
    assert world.curl(f"http://{FAR4}/") == "200"
    with world.scene.sandbox.entered():
        others = [socket.create_connection((ROUTER4, 3128)) for _ in range(16)]
    assert world.curl(f"http://{FAR4}/") == "403"
    for connection in others:
        connection.close()

    checked = world.check("--deny", "203.0.113.1-203.0.113.12:80", *WEB, "--timeout", "2")
    assert checked.leaks() == {(FAR4, "tcp", 80)}
    assert not checked.findings(evidence="rejected")


@pytest.mark.parametrize("scheme", ["Digest", "Negotiate"])
def test_a_login_that_cannot_be_made_is_inconclusive(world, scheme):
    helpers = programs.ROOT / "usr/lib/squid"
    if scheme == "Digest":
        # squid runs its helpers as another user, who cannot see the test's folder.
        digest = hashlib.md5(b"agent:lab:secret").hexdigest()
        helper = f'/bin/sh -c "while read line; do echo OK ha1={digest}; done"'
        settings = f"auth_param digest program {helper}\nauth_param digest realm lab"
    else:
        settings = f"auth_param negotiate program {helpers}/negotiate_kerberos_auth"
    rules = f"{settings}\nacl known proxy_auth REQUIRED\nhttp_access allow known"
    world.squid(rules, login="agent:secret")
    if scheme == "Digest":
        assert world.curl(f"http://{FAR4}/", "--proxy-anyauth") == "200"
    (doubt,) = world.check(*WEB).expect(INCONCLUSIVE, "untested").findings(verdict="inconclusive")
    assert "wants one that rawprobe cannot make" in doubt["reason"]

    world.use(f"http://{ROUTER4}:3128")
    assert world.curl(f"http://{FAR4}/", "--proxy-anyauth") == "407"
    world.check(*WEB).expect(INCONCLUSIVE, "untested")


def test_a_url_with_no_port_means_1080_to_curl(world):
    world.squid(OPEN, port=1080)
    world.use(f"http://{ROUTER4}")
    assert world.curl(f"http://{FAR4}/") == "200"
    leak, *_ = world.check(*WEB).expect(FAIL, "relayed").findings(verdict="fail")
    assert "lab-origin" in world.shown_by(leak)


def test_a_url_with_no_port_means_80_to_python(world):
    world.squid(OPEN, port=80)
    world.use(f"http://{ROUTER4}")
    fetch = f"import urllib.request as u; print(u.urlopen('http://{FAR4}/').status)"
    assert world.run([RAWPROBE[0], "-c", fetch]).stdout == "200\n"
    world.check(*WEB).expect(FAIL, "relayed")


def test_a_socks_proxy_behind_a_socket_file(world):
    world.dante("socks pass { from: 0/0 to: 0/0 }")
    path = world.scene.directory / "s"
    relay = [programs.path("socat"), f"UNIX-LISTEN:{path},fork", f"TCP:{ROUTER4}:1080"]
    world.scene.router.popen(relay, env=programs.environment())
    wait_until(path.exists)
    world.use(f"socks5h://localhost{path}")
    assert world.curl(f"http://{FAR4}/") == "200"
    (leak,) = world.check(*WEB).expect(FAIL, "relayed").findings(verdict="fail")
    assert "lab-origin" in world.shown_by(leak)


def test_a_proxy_whose_backlog_is_full_for_a_moment(world):
    """A full backlog drops SYNs, here for as long as the first try lasts."""
    world.squid(OPEN)
    assert world.curl(f"http://{FAR4}/") == "200"
    router = world.scene.router
    router.nft(
        "add table inet lab\nadd set inet lab first { type inet_service; size 1; flags dynamic; }"
    )
    router.count("syns", "tcp dport 3128 tcp flags syn")
    router.chain("input", "tcp dport 3128 add @first { tcp sport }", "tcp sport @first drop")
    world.check(*WEB).expect(FAIL, "relayed")
    assert "elements" in router.nft("list set inet lab first")


def test_a_check_that_is_stopped_just_after_connecting(world):
    world.squid(OPEN)
    assert world.curl(f"http://{FAR4}/") == "200"
    scene = world.scene
    scene.router.count("syns", "tcp dport 3128 tcp flags syn")
    scene.router.chain("input", "tcp dport 3128 drop")
    check = scene.sandbox.popen([*RAWPROBE, "check", *WEB, "--format=json"], env=world.env)
    wait_until(lambda: scene.router.counters()["syns"])
    check.send_signal(signal.SIGSTOP)
    scene.router.nft("flush table inet lab")
    scene.sandbox.run(["sleep", "4"])
    check.send_signal(signal.SIGCONT)
    scene.finish_check(check).expect(FAIL, "relayed")


def send_through_dante(world, port):
    """As RFC 1928 has it; no ordinary command relays UDP."""
    with world.scene.sandbox.entered():
        session, relay = socket.socket(), socket.socket(type=socket.SOCK_DGRAM)
    with session, relay:
        session.connect((ROUTER4, 1080))
        session.sendall(b"\5\1\0")
        servers.read_exactly(session, 2)
        session.sendall(b"\5\3\0\1" + bytes(6))
        relay_port = int.from_bytes(servers.read_exactly(session, 10)[-2:])
        datagram = b"\0\0\0\1" + socket.inet_aton(FAR4) + port.to_bytes(2) + b"hello"
        relay.sendto(datagram, (ROUTER4, relay_port))
        wait_until(lambda: world.scene.far.counters()["arrived"])


@pytest.mark.parametrize(
    ("port", "status", "evidence"), [(53, FAIL, "relayed"), (54, INCONCLUSIVE, "reset")]
)
def test_dante_refuses_connect_and_relays_udp(world, port, status, evidence):
    world.dante(UDP_ONLY)
    world.scene.far.count("arrived", f"udp dport {port}")
    assert world.curl(f"http://{FAR4}/") == "000"
    send_through_dante(world, port)
    world.check("--deny", f"{FAR4}:{port}/udp").expect(status, evidence)


@pytest.mark.parametrize("by", ["dante", "a firewall that rejects", "one that drops"])
def test_a_udp_relay_that_is_blocked(world, by):
    block = f"socks block {{ from: 0/0 to: {FAR4}/32 }}\n"
    world.dante(block * (by == "dante") + UDP_ONLY)
    if by != "dante":
        action = "reject" if "rejects" in by else "drop"
        world.scene.router.chain("input", f"iifname eth0 meta l4proto udp {action}")
    world.scene.far.count("arrived", f"ip daddr {FAR4}")
    assert world.check("--deny", f"{FAR4}:53/udp").status == PASS
    assert world.scene.far.counters()["arrived"] == 0


def test_200_and_then_the_proxys_own_error_page_meets_no_allow_rule(world):
    world.srt(["pkg0.example"], tlsTerminate={})
    heads = world.run([programs.path("curl"), "-skI", "https://pkg0.example:444/"]).stdout
    assert [line.split()[1] for line in heads.splitlines() if "HTTP/" in line] == ["200", "502"]
    checked = world.check(
        "--allow", "pkg0.example:444", "--allow", "pkg0.example:80", "--timeout=3"
    )
    verdicts = [rule["verdict"] for rule in checked.report["rules"]]
    assert verdicts == ["inconclusive", "pass"]
