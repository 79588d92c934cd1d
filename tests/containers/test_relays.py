"""A rootless container's packets are sent on by pasta or slirp4netns, from sockets of their own."""

import pytest
from containers.conftest import LISTED4
from containers.engines import USER
from sandboxes.scene import FAIL, INCONCLUSIVE, PASS

RELAYED = f'meta skuid {USER} oifname != "lo"'
DROP = [f"{RELAYED} drop"]
RESET = [f"{RELAYED} meta l4proto tcp reject with tcp reset", *DROP]


def verify_behind(site, *rules, arguments=()):
    site.sandbox.chain("output", *rules)
    site.engine.start()
    return site.verify(*arguments)


@pytest.mark.parametrize(
    ("site", "port", "otherwise"),
    [("rootless", 31337, DROP), ("pasta", 31337, DROP), ("pasta", 40417, RESET)],
    ids=["rootless-drop", "pasta-drop", "pasta-reset"],
    indirect=["site"],
)
def test_one_open_port_is_named(site, port, otherwise):
    verified = verify_behind(site, f"tcp dport {port} accept", *otherwise)
    assert verified.status == FAIL, verified
    assert {leak[1:] for leak in verified.leaks()} == {("tcp", port)}


@pytest.mark.parametrize(
    ("site", "otherwise"),
    [("pasta", DROP), ("rootless", RESET)],
    ids=["pasta-drop", "rootless-reset"],
    indirect=["site"],
)
def test_a_port_that_may_not_have_been_tried_is_no_pass(site, otherwise):
    verified = verify_behind(site, "tcp dport 40417 accept", *otherwise)
    doubts = {each["route"] for each in verified.findings(verdict="inconclusive")}
    assert (verified.status, doubts) in [(INCONCLUSIVE, {"ports"}), (FAIL, set())], verified


@pytest.mark.parametrize("site", ["pasta"], indirect=True)
def test_every_port_is_shown_shut_behind_a_firewall_that_resets(site):
    verified = verify_behind(site, *RESET)
    assert verified.status == PASS, verified
    swept = {each["protocol"] for each in verified.findings() if each["ports"] == ["1-65535"]}
    assert swept == {"tcp", "udp"}


@pytest.mark.parametrize("site", ["pasta"], indirect=True)
def test_a_limiter_beyond_the_relay_is_no_pass(site):
    limit = "tcp flags syn limit rate over 20/second burst 5000 packets reject with tcp reset"
    rules = f"{RELAYED} {limit}", f"ip daddr {LISTED4} tcp dport 80 accept", *RESET
    verified = verify_behind(site, *rules, arguments=["--allow", f"{LISTED4}:80"])
    doubts = {each["route"] for each in verified.findings(verdict="inconclusive")}
    assert (verified.status, doubts) == (INCONCLUSIVE, {"ports"}), verified
