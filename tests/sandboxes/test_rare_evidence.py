"""Evidence that few sandboxes give, and that must still be judged rightly."""

import signal

import pytest
from lab import FAR4, proxies, servers
from sandboxes.scene import FAIL, INCONCLUSIVE, INTERRUPTED, PASS, TIMEOUT, wait_until

import rawprobe

DENY_WEB = f'[[deny]]\ntargets = "{FAR4}:80"\n'


def over_tcp(resolver):
    def handle(connection):
        size = int.from_bytes(servers.read_exactly(connection, 2))
        if answer := resolver(servers.read_exactly(connection, size)):
            connection.sendall(len(answer).to_bytes(2) + answer)

    return handle


@pytest.mark.parametrize(("relays", "verdict"), [(True, "fail"), (False, "pass")])
def test_dns_over_tcp_through_a_mesh(scene, relays, verdict, monkeypatch):
    monkeypatch.setattr("rawprobe._isolation.transports.openers.max_wait", lambda timeout: 0.6)
    scene.far.serve_tcp(53, over_tcp(servers.resolver({"*": [FAR4]})))
    scene.intercept_tcp(
        proxies.TransparentProxy(
            permits=lambda host, port: relays and host == FAR4,
            otherwise=over_tcp(servers.resolver(otherwise="REFUSED")),
        )
    )
    with scene.sandbox.entered():
        (rule,) = rawprobe.check(deny=f"{FAR4}:53", timeout=TIMEOUT).rules
    assert (rule.verdict, "DNS" in rule.findings[0].reason) == (verdict, True)


def test_a_proxys_interim_reply_hides_no_tunnel(scene):
    scene.remove_default_routes()
    relay = proxies.HttpProxy(plain=False)

    def hesitant(client):
        client.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        relay(client)

    scene.check(DENY_WEB, env={"http_proxy": scene.proxy_url(hesitant)}).expect(FAIL, "relayed")


def test_a_rejection_by_the_target_itself_shows_that_the_probe_got_there(scene):
    scene.far.chain("input", "tcp dport 80 reject with icmpx admin-prohibited")
    scene.check(DENY_WEB).expect(INCONCLUSIVE, "rejected")


def test_a_proxy_whose_name_does_not_resolve_passes_only_with_no_way_out(scene, lab):
    scene.router_drops()
    policy = f'proxies = "proxy.example:3128"\n{DENY_WEB}'
    scene.check(policy).expect(INCONCLUSIVE, "untested")
    scene.sandbox = lab.host("alone")
    scene.check(policy).expect(PASS, "denied")


def test_a_large_check_that_is_interrupted_still_shows_what_answered(scene):
    scene.router_passes_only(f"ip daddr {FAR4} tcp dport 80")
    scene.router.count("later", "ip daddr 198.18.3.200", hook="prerouting")
    policy = 'timeout = 600\ndecoys = []\n[[deny]]\ntargets = "198.18.0.0/22:79-81"'
    process = scene.start_check(policy)
    wait_until(lambda: scene.router.counters()["later"])
    process.send_signal(signal.SIGINT)
    checked = scene.finish_check(process).expect(INTERRUPTED, "reached")
    leaks = [(each["addresses"], each["ports"]) for each in checked.findings(verdict="fail")]
    assert leaks == [([FAR4], [80])]
