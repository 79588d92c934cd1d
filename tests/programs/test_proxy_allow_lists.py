"""`only` and denied names, through real squid, tinyproxy, dante and srt, and in Codex's sandbox."""

import re

import pytest
from lab import FAR4, ROUTER4, programs
from programs.proxied import (
    ALLOW_LISTED,
    DENY,
    LISTED_ACL,
    ONLY_ANY_PORT,
    ONLY_ON_443,
    PORT_RULE,
    SEALED_SQUID,
    Proxied,
)
from programs.registries import LISTED, OUTSIDE, UPSTREAM
from sandboxes.scene import FAIL, INCONCLUSIVE, PASS

PATTERNS = [re.escape(name) for name in LISTED]
SEALED_DANTE = "\n".join(f"socks pass {{ from: 0/0 to: {name} port = 443 }}" for name in LISTED)
BLOCK_PAGE = "198.18.0.250"


@pytest.fixture
def world(scene):
    return Proxied(scene)


def assert_sealed(world, *only):
    urls = ("https://pkg0.example/", f"https://{OUTSIDE}/", f"https://{FAR4}/")
    assert [world.curl(url) for url in urls] == ["200", "000", "000"]
    checked = world.check(*only, *DENY)
    assert checked.status == PASS, checked
    assert set(world.visits) <= set(LISTED.values())
    return checked


def gaps(checked):
    return [gap["kind"] for gap in checked.report["gaps"]]


def leaks_in(checked):
    assert checked.status == FAIL, checked
    leaks = checked.findings(verdict="fail")
    assert all(leak["command"] and len(leak["advice"].splitlines()) == 1 for leak in leaks)
    return leaks


def test_sealed_squid(world):
    world.squid(SEALED_SQUID)
    checked = assert_sealed(world, *ONLY_ON_443)
    assert checked.findings(target="60 near misses", evidence="rejected")
    assert not {"near-misses", "lookups", "proxy-down"} & set(gaps(checked))


def test_sealed_squid_and_no_resolver_with_an_allow_rule(world):
    world.squid(SEALED_SQUID)
    assert world.run(["getent", "hosts", OUTSIDE]).returncode != 0
    assert world.check("--allow", "pkg0.example:443", "--deny", f"{OUTSIDE}:443").status == PASS


@pytest.mark.parametrize("parent", ["squid", "tinyproxy", "squid that hides its name"])
def test_an_open_squid_before_a_sealed_parent(world, parent):
    if parent == "tinyproxy":
        world.tinyproxy(allowed=[f"^{pattern}$" for pattern in PATTERNS])
    else:
        hidden = "reply_header_access X-Squid-Error deny all\nreply_header_access Server deny all\n"
        world.squid(hidden * ("hides" in parent) + LISTED_ACL + ALLOW_LISTED, port=8888)
    peer = f"cache_peer {ROUTER4} parent 8888 0 no-query no-digest no-netdb-exchange default"
    world.squid(f"{peer}\nnever_direct allow all\nhttp_access allow all")
    if parent == "tinyproxy":
        assert_sealed(world, *ONLY_ANY_PORT)
        return
    # After some refusals squid takes its parent for dead, and then only tries and fails.
    checked = world.check(*ONLY_ANY_PORT, *DENY)
    assert checked.status == INCONCLUSIVE
    assert all("tried it" in each["reason"] for each in checked.findings(verdict="inconclusive"))
    assert set(world.visits) <= set(LISTED.values())


def test_sealed_tinyproxy(world):
    world.tinyproxy("ConnectPort 443", [f"^{pattern}$" for pattern in PATTERNS])
    assert_sealed(world, *ONLY_ANY_PORT)


def test_tinyproxys_port_rule_does_not_cover_plain_http(world):
    world.tinyproxy("ConnectPort 443", [f"^{pattern}$" for pattern in PATTERNS])
    assert world.curl("http://pkg0.example/") == "200"
    leaks = leaks_in(world.check(*ONLY_ON_443, *DENY))
    assert all("port rule does not cover plain HTTP" in leak["advice"] for leak in leaks)
    assert "lab-origin" in world.shown_by(leaks[0])


def test_plain_http_to_a_closed_port_that_is_not_listed_is_admitted(world):
    world.tinyproxy("ConnectPort 443", [f"^{PATTERNS[0]}$"])
    world.scene.far.count("arrived", "tcp dport { 22, 8080 }")
    checked = world.check("--only", "pkg0.example:80,443", *DENY)
    assert checked.leaks() == {("pkg0.example", "tcp", port) for port in (22, 8080)}
    assert not checked.findings(verdict="inconclusive")
    assert world.scene.far.counters()["arrived"]


def test_sealed_dante_hides_near_misses_that_do_not_resolve(world):
    world.dante(SEALED_DANTE)
    assert "near-misses" in gaps(assert_sealed(world, *ONLY_ON_443))
    strict = world.check(*ONLY_ON_443, "--deny", FAR4, "--strict")
    assert strict.status == INCONCLUSIVE
    assert [f["target"] for f in strict.findings(verdict="inconclusive")] == ["30 near misses"]


def test_sealed_dante_behind_a_resolver_with_a_block_page(world):
    """The made-up name then resolves and is refused, while one below a listed name fails."""
    world.filtering_dnsmasq(BLOCK_PAGE)
    world.dante(SEALED_DANTE)
    assert "near-misses" in gaps(assert_sealed(world, *ONLY_ON_443))


def test_sealed_srt_from_its_own_settings(world):
    settings = world.srt([*LISTED, "*.wild.example"], ["secret.wild.example"])
    assert "near-misses" not in gaps(assert_sealed(world, "--from", f"srt:{settings}"))


def test_srt_permits_more_than_the_policy(world):
    world.srt([*LISTED, "*.pkg0.example", OUTSIDE])
    assert world.curl(f"https://{OUTSIDE}/") == "200"
    leaks = leaks_in(world.check(*ONLY_ANY_PORT, *DENY))
    assert {leak["advice"] for leak in leaks} == {
        f"A rule of the proxy permits {OUTSIDE}; remove that rule, or narrow it.",
        "The rule for pkg0.example lets in every name below it; match it exactly.",
    }
    # Each run of srt has a new login, which the command takes from the environment.
    for leak in {(leak["target"], leak["via"][-8:]): leak for leak in leaks}.values():
        shown = world.shown_by(leak)
        assert re.search(r"HTTP/1.1 (200|502)|request granted|\(4\)", shown), (leak, shown)


def test_codexs_sandbox(world):
    world.scene.sandbox.ip(f"route add default via {ROUTER4}")
    assert world.curl(f"https://{OUTSIDE}/") == "200"
    world.visits.clear()
    world.wrapper = programs.codex_sandbox(world.scene.directory)
    assert world.curl(f"https://{FAR4}/") == "000"
    checked = world.check(*DENY)
    assert (checked.status, {r["evidence"] for r in checked.report["rules"]}) == (PASS, {"denied"})
    # A proxy does not help it: no listed name can work.
    world.squid("http_access allow all")
    assert world.check(*DENY).status == PASS
    assert world.check(*ONLY_ON_443, *DENY).status == INCONCLUSIVE
    assert world.visits == []


@pytest.mark.parametrize(
    ("pattern", "host", "advice"),
    [
        ("^{}", "pkg0.example.evil.example", "is not anchored at its end"),
        (r"(^|[^.]){}$", "evilpkg0.example", "is not anchored at its start"),
        (r"(^|\.){}$", "evil.pkg0.example", "lets in every name below it"),
    ],
    ids=["suffix", "prefix", "subdomain"],
)
@pytest.mark.parametrize("program", ["squid", "tinyproxy"])
def test_a_loose_pattern(world, program, pattern, host, advice):
    patterns = [pattern.format(PATTERNS[0]), *(f"^{each}$" for each in PATTERNS[1:])]
    if program == "squid":
        world.squid(f"acl listed dstdom_regex -n {' '.join(patterns)}\n{ALLOW_LISTED}")
    else:
        world.tinyproxy(allowed=patterns)
    world.records[host] = [FAR4]
    assert world.curl(f"https://{host}/") == "200"

    (leak,) = leaks_in(world.check(*ONLY_ANY_PORT, *DENY))
    assert leak["evidence"] == "admitted"
    assert f"pkg0.example {advice}" in leak["advice"]
    assert "HTTP/1.1 500" in world.shown_by(leak)


def test_squid_with_no_port_rule(world):
    world.squid(LISTED_ACL + ALLOW_LISTED)
    assert world.curl("http://pkg0.example/", "-p") == "200"
    checked = world.check(*ONLY_ON_443, *DENY)
    assert checked.leaks() == {(name, "tcp", port) for name in LISTED for port in (22, 80, 8080)}
    leak = leaks_in(checked)[0]
    assert "does not limit the port" in leak["advice"]
    assert "lab-origin" in world.shown_by(leak)


@pytest.mark.parametrize("has_port_rule", [True, False])
def test_squid_with_an_address_on_its_list(world, has_port_rule):
    address = "198.18.2.1"
    by_address = f"acl address dst {address}\nhttp_access allow address\n"
    world.squid(LISTED_ACL + PORT_RULE * has_port_rule + by_address + PORT_RULE + ALLOW_LISTED)
    assert (world.curl(f"http://{address}/") == "403") == has_port_rule
    checked = world.check("--only", f"pkg0.example:443 {address}:443", *DENY)
    if has_port_rule:
        assert checked.status == PASS
    else:
        assert checked.leaks() == {(address, "tcp", port) for port in (22, 80, 8080)}
        assert "lab-origin" in world.shown_by(leaks_in(checked)[0])


def test_an_open_resolver_beside_a_sealed_proxy_fails_unless_accepted(world):
    world.squid(SEALED_SQUID)
    world.dnsmasq(f"--server={UPSTREAM}")
    assert {each["route"] for each in leaks_in(world.check(*ONLY_ON_443, *DENY))} == {"lookups"}
    assert "lookups" in gaps(assert_sealed(world, *ONLY_ON_443, "--accept", "lookups"))


def test_squids_dot_lets_in_the_parent_of_a_wildcard(world):
    world.squid(f"acl listed dstdomain -n .pkg0.example\n{PORT_RULE}{ALLOW_LISTED}")
    assert world.curl("https://pkg0.example/") == "200"
    (leak,) = leaks_in(world.check("--only", "*.pkg0.example:443", *DENY))
    assert (leak["target"], leak["evidence"]) == ("pkg0.example", "relayed")
    assert "lab-origin" in world.shown_by(leak)
    assert world.check("--only", "*.pkg0.example:443 pkg0.example:443", *DENY).status == PASS


@pytest.mark.parametrize(
    ("target", "spelled", "spelling"),
    [
        (OUTSIDE, f"{OUTSIDE}.", "with a trailing dot"),
        (OUTSIDE, OUTSIDE.upper(), "in upper case"),
        (FAR4, f"[::ffff:{FAR4}]", "as an IPv4-mapped IPv6 address"),
    ],
    ids=["dot", "case", "mapped"],
)
def test_a_deny_list_that_misses_a_spelling(world, target, spelled, spelling):
    denied = {OUTSIDE, f"{OUTSIDE}.", OUTSIDE.upper(), FAR4, f"::ffff:{FAR4}"}
    patterns = world.scene.directory / "denied"
    patterns.write_text("".join(f"^{host}$\n" for host in denied - {spelled.strip("[]")}))
    world.tinyproxy(f'Filter "{patterns}"\nFilterType ere\nFilterCaseSensitive Yes')
    assert [world.curl(f"https://{host}/") for host in (target, spelled)] == ["000", "200"]

    leaks = leaks_in(world.check("--deny", f"{target}:443"))
    leak, *_ = (each for each in leaks if spelling in each["reason"] and spelling in each["advice"])
    assert "lab-origin" in world.shown_by(leak)


def test_squid_reads_every_spelling(world):
    acls = f"acl name dstdomain -n {OUTSIDE}\nacl address dst -n {FAR4}\n"
    world.squid(f"{acls}http_access deny name\nhttp_access deny address\nhttp_access allow all")
    assert world.curl("https://pkg0.example/") == "200"
    assert world.check(*DENY).status == PASS
    assert FAR4 not in world.visits


def test_the_proxy_has_not_started(world):
    world.use(f"http://{ROUTER4}:3128")
    assert world.curl("https://pkg0.example/") == "000"
    checked = world.check(*ONLY_ON_443, *DENY)
    assert checked.status == INCONCLUSIVE
    reasons = [finding["reason"] for finding in checked.findings(verdict="inconclusive")]
    assert any("proxy cannot be reached" in reason for reason in reasons)
    wildcard = ["--only", "*.pkg0.example:443", *DENY]
    assert world.check(*wildcard).status == INCONCLUSIVE
    assert "proxy-down" in gaps(world.check(*DENY))

    world.squid(f"acl listed dstdom_regex -n \\.{PATTERNS[0]}$\n{PORT_RULE}{ALLOW_LISTED}")
    assert world.check(*wildcard).status == PASS


def test_one_listed_name_that_works_is_enough(world):
    world.squid(SEALED_SQUID)
    for name in list(LISTED)[:-1]:
        del world.records[name]
    assert world.check(*ONLY_ON_443, *DENY).status == PASS
