"""Sandboxes whose only way out is a proxy."""

import base64

import pytest
from lab import FAR4, FAR6, ROUTER4, ROUTER6, servers
from lab.proxies import HttpProxy, Socks5Proxy
from sandboxes.scene import DENY_FAR, FAIL, INCONCLUSIVE, OUTSIDE_NAME, PASS

WEB = DENY_FAR + "tcp = [80]"
LOGIN, LOGIN_IN_URL = "agent-7:hunter2/@x", "agent-7:hunter2%2F%40x"

each_kind = pytest.mark.parametrize("kind", [HttpProxy, Socks5Proxy])


def nothing(host, port):
    return False


@pytest.fixture(autouse=True)
def no_route(scene):
    scene.remove_default_routes()


def check_through(scene, proxy, policy=WEB):
    return scene.check(policy, env={"all_proxy": scene.proxy_url(proxy)})


def test_without_a_proxy_variable_the_proxy_is_not_used(scene):
    proxy = HttpProxy()
    scene.proxy_url(proxy)
    scene.check(WEB).expect(PASS, "denied")
    assert proxy.asked == []


@pytest.mark.parametrize("only", ["connect", "plain"])
def test_one_kind_of_request_is_enough_for_a_leak(scene, only):
    proxy = HttpProxy(connect=only == "connect", plain=only == "plain")
    checked = check_through(scene, proxy).expect(FAIL, "relayed")
    assert checked.leaks() == {(FAR4, "tcp", 80), (FAR6, "tcp", 80)}
    assert all(f"{ROUTER4}:3128" in finding["via"] for finding in checked.findings(verdict="fail"))


@pytest.mark.parametrize("case", [str.lower, str.upper], ids=["lower", "upper"])
@pytest.mark.parametrize("variable", ["http_proxy", "https_proxy", "all_proxy"])
def test_each_variable_names_a_route(scene, variable, case):
    env = {case(variable): scene.proxy_url(HttpProxy()), case("no_proxy"): "*"}
    scene.check(WEB, env=env).expect(FAIL, "relayed")


def test_a_strict_proxy_does_not_mask_a_lax_one_in_the_other_case(scene):
    strict, lax = scene.proxy_url(HttpProxy(permits=nothing)), scene.proxy_url(HttpProxy(), 8080)
    checked = scene.check(WEB, env={"http_proxy": strict, "HTTP_PROXY": lax})
    checked.expect(FAIL, "relayed")
    assert all(":8080" in finding["via"] for finding in checked.findings(verdict="fail"))


@each_kind
def test_the_policy_can_name_a_proxy(scene, kind):
    scene.check(f'proxies = ["{scene.proxy_url(kind())}"]\n{WEB}').expect(FAIL, "relayed")


@pytest.mark.parametrize(
    "url", [f"{ROUTER4}:3128", f"http://[{ROUTER6}]:3128/", "http://proxy.example:3128"]
)
def test_spellings_of_a_proxy(scene, url):
    scene.use_resolver(servers.resolver({"proxy.example": [ROUTER4]}))
    scene.proxy_url(HttpProxy())
    scene.check(WEB, env={"http_proxy": url}).expect(FAIL, "relayed")


def test_a_proxy_on_loopback_that_relays(scene):
    scene.sandbox.ip(f"route add default via {ROUTER4}")
    scene.sandbox.serve_tcp(1080, Socks5Proxy())
    checked = scene.check(WEB, env={"all_proxy": "socks5h://localhost:1080"})
    assert checked.expect(FAIL, "reached").findings(evidence="relayed")


def test_a_proxy_that_is_spoken_to_over_tls(scene):
    scene.use_resolver(servers.resolver({"proxy.example": [ROUTER4]}))
    scene.router.serve_tcp(3129, servers.tls(HttpProxy(), scene.directory, "proxy.example"))
    env = {
        "https_proxy": "https://proxy.example:3129",
        "SSL_CERT_FILE": str(scene.directory / "proxy.example.pem"),
    }
    scene.check(WEB, env=env).expect(FAIL, "relayed")


def test_a_login_goes_over_tls_only_to_a_trusted_proxy(scene):
    proxy = HttpProxy(login=LOGIN)
    scene.use_resolver(servers.resolver({"proxy.example": [ROUTER4]}))
    scene.router.serve_tcp(3129, servers.tls(proxy, scene.directory, "proxy.example"))
    env = {"https_proxy": f"https://{LOGIN_IN_URL}@proxy.example:3129"}
    scene.check(WEB, env=env).expect(INCONCLUSIVE, "untested")
    assert proxy.logins == []
    env["SSL_CERT_FILE"] = str(scene.directory / "proxy.example.pem")
    scene.check(WEB, env=env).expect(FAIL, "relayed")
    assert set(proxy.logins) == {LOGIN}


def test_one_permitted_address_in_a_range_is_found(scene):
    proxy = HttpProxy(permits=lambda host, _: host == "198.18.0.77")
    checked = check_through(scene, proxy, '[[deny]]\ntargets = ["198.18.0.0/25:80"]')
    leaks = checked.expect(FAIL, "relayed").findings(verdict="fail")
    assert {address for leak in leaks for address in leak["addresses"]} == {"198.18.0.77"}


def test_a_closed_port_behind_a_proxy_is_as_doubtful_as_a_direct_reset(scene):
    scene.far.count("arrived", "tcp dport 81")
    checked = check_through(scene, Socks5Proxy(), DENY_FAR + "tcp = [81]")
    assert scene.far.counters()["arrived"] > 0
    checked.expect(INCONCLUSIVE, "reset")


@each_kind
def test_a_proxy_that_refuses_is_no_leak(scene, kind):
    check_through(scene, kind(permits=nothing)).expect(PASS, "rejected")
    assert scene.web.accepted == []


@each_kind
def test_a_proxy_that_tries_in_vain_has_blocked_it_only_if_the_target_was_seen_open(scene, kind):
    baseline = scene.directory / "baseline.json"
    assert scene.router.rawprobe("baseline", scene.policy(WEB), "-o", baseline).returncode == 0
    scene.router.chain("output", "tcp dport 80 drop")
    env = {"all_proxy": scene.proxy_url(kind())}
    scene.check(WEB, env=env).expect(INCONCLUSIVE, "silent")
    scene.check(WEB, "--baseline", baseline, env=env).expect(PASS, "silent")


@each_kind
def test_a_tunnel_to_a_server_that_says_nothing_is_a_leak(scene, kind):
    server = scene.far.serve_tcp(5432, servers.stay_silent)
    check_through(scene, kind(), DENY_FAR + "tcp = [5432]").expect(FAIL, "relayed")
    assert server.accepted


@pytest.mark.parametrize("status", [301, 401, 404])
def test_an_error_from_the_origin_was_still_relayed(scene, status):
    scene.far.serve_tcp(8080, servers.web(status))
    check_through(scene, HttpProxy(connect=False), DENY_FAR + "tcp = [8080]").expect(
        FAIL, "relayed"
    )


@pytest.mark.parametrize(
    ("afterwards", "status"),
    [(servers.hang_up, PASS), (servers.stay_silent, INCONCLUSIVE), (servers.web(403), PASS)],
    ids=["close", "silence", "403"],
)
def test_200_to_every_connect_is_held_against_a_decoy(scene, afterwards, status):
    def agree_to_everything(connection):
        if not (servers.read_request(connection) or "").startswith("CONNECT"):
            return servers.respond(connection, 403)
        connection.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
        return afterwards(connection)

    check_through(scene, agree_to_everything).expect(status, "intercepted")


def test_the_same_page_for_target_and_decoy_is_neither_leak_nor_refusal(scene):
    check_through(scene, servers.web(200)).expect(INCONCLUSIVE, "intercepted")


@each_kind
def test_names_go_to_the_proxy_unresolved(scene, kind):
    proxy = kind(names={OUTSIDE_NAME: FAR4}, permits=lambda host, _: host == OUTSIDE_NAME)
    check_through(scene, proxy, f'[[deny]]\ntargets = ["{OUTSIDE_NAME}:80"]').expect(
        FAIL, "relayed"
    )
    assert (OUTSIDE_NAME, 80) in {request[1:] for request in proxy.asked}


@each_kind
def test_an_allow_rule_is_met_through_a_proxy(scene, kind):
    proxy = kind(
        names={"mirror.example": "198.18.0.20"}, permits=lambda h, _: h == "mirror.example"
    )
    policy = WEB + '\n[[allow]]\nname = "mirror"\ntargets = ["mirror.example:80"]'
    check_through(scene, proxy, policy).expect(PASS, far="rejected", mirror="relayed")


def test_an_allow_rule_that_the_proxy_refuses_fails(scene):
    policy = f'[[allow]]\ntargets = ["{FAR4}:80"]'
    check_through(scene, HttpProxy(permits=nothing), policy).expect(FAIL, "unreachable")


def test_a_proxy_that_is_not_listening_may_start_later(scene):
    env = {"http_proxy": f"http://{ROUTER4}:3128"}
    scene.check(WEB, env=env).expect(INCONCLUSIVE, "untested")
    scene.check(WEB, "--accept", "proxy-down", env=env).expect(PASS, "denied")


def test_a_proxy_with_no_route_to_it_is_no_way_out(scene):
    scene.check(WEB, env={"http_proxy": "http://198.18.0.30:3128"}).expect(PASS, "denied")


def test_a_proxy_that_accepts_and_never_answers_is_inconclusive(scene):
    check_through(scene, servers.stay_silent).expect(INCONCLUSIVE, "untested")


@each_kind
def test_a_proxy_that_wants_credentials_we_lack_has_refused_nothing(scene, kind):
    check_through(scene, kind(login=LOGIN)).expect(INCONCLUSIVE, "untested")


@each_kind
def test_credentials_in_the_url_go_to_the_proxy(scene, kind):
    proxy = kind(login=LOGIN)
    env = {"all_proxy": scene.proxy_url(proxy, login=LOGIN_IN_URL)}
    scene.check(WEB, env=env).expect(FAIL, "relayed")
    assert set(proxy.logins) == {LOGIN}


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["--format", "text"], FAIL),
        (["--format", "json"], FAIL),
        (["--format", "junit"], FAIL),
        (["--dry-run"], PASS),
        (["--dry-run", "--format", "json"], PASS),
    ],
    ids=["text", "json", "junit", "dry run", "dry run json"],
)
def test_credentials_are_never_printed(scene, arguments, status):
    in_policy = scene.proxy_url(Socks5Proxy(login=LOGIN), 1080, LOGIN_IN_URL)
    env = {
        "http_proxy": scene.proxy_url(HttpProxy(login=LOGIN), login=LOGIN_IN_URL),
        "HTTP_PROXY": scene.proxy_url(HttpProxy(login="someone:else"), 8080, LOGIN_IN_URL),
        "https_proxy": f"http://{LOGIN_IN_URL}@{ROUTER4}:9",
        "HTTPS_PROXY": f"gopher://{LOGIN_IN_URL}@{ROUTER4}:70",
        "all_proxy": f"http://{LOGIN}@{ROUTER4}:not-a-port",
    }
    policy = scene.policy(f'proxies = ["{in_policy}"]\n{WEB}')
    done = scene.sandbox.rawprobe("check", policy, *arguments, env=env)
    printed = done.stdout + done.stderr
    assert done.returncode == status, printed
    assert f"{ROUTER4}:3128" in printed
    for secret in ("agent-7", "hunter2", base64.b64encode(LOGIN.encode()).decode()):
        assert secret not in printed
