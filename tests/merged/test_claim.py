import json

import pytest
from merged.made_up import RELEASED, finding, report, rule, save

from rawprobe._policy.rules import Policy
from rawprobe._report.claim import claim_of
from rawprobe._report.model import OTHER_WAYS_RULE, Claim
from rawprobe._report.reader import report_from_dict

_PROXY = "http://192.0.2.1:3128"


def claimed(policy, *rules):
    return claim_of(policy, report_from_dict(json.loads(json.dumps(report(*rules)))).rules)


def test_the_reach_counts_only_what_was_tried_of_denied_targets():
    wide = [finding("pass", ports=["1-59", 22]), finding("pass", ports=[53], protocol="udp")]
    assert claimed(
        Policy(accept=("lookups",)),
        rule("a", *wide, finding("pass", "198.18.0.10")),
        rule("b", finding("pass", ports=[1], via=_PROXY)),
        rule("c", finding("inconclusive", "198.18.0.11", evidence="untested")),
        rule("d", finding("pass", "198.18.0.12"), kind="allow"),
        rule(OTHER_WAYS_RULE, finding("pass", "192.0.2.1")),
    ) == Claim(kind="targets", targets=2, fewest_ports=1, most_ports=60, accepted=("lookups",))


@pytest.mark.parametrize(
    ("policy", "kind", "expected"),
    [
        (Policy(), "allow", "none"),
        (Policy(profiles=("metadata",)), "deny", "targets"),
        (Policy(profiles=("airgap",)), "deny", "sandbox"),
        (Policy(only=()), "only", "sandbox"),
    ],
)
def test_the_policy_chooses_the_claim(policy, kind, expected):
    assert claimed(policy, rule("a", finding("pass"), kind=kind)).kind == expected


def test_a_stored_report_claims_nothing():
    assert report_from_dict(json.loads(RELEASED.read_text())).claim is None


@pytest.mark.parametrize(
    ("via", "route"),
    [
        (f"{_PROXY} (CONNECT, GET)", f"proxy:{_PROXY}"),
        ("198.18.0.7", "gateway"),
        ("2001:db8::7", "gateway"),
        ("the decoy 192.0.2.9", "gateway"),
        ("the name pkg0.example", "gateway"),
        ("a gateway, as pkg0.example", "gateway"),
        ("the system resolver", "resolver"),
        ("the nameserver 192.0.2.53 (A, TXT)", "nameserver:192.0.2.53"),
        ("TCP Fast Open", "fast-open"),
        ("interface eth1", "interface:eth1"),
        ("source address 2001:db8::2", "source:2001:db8::2"),
    ],
)
def test_a_report_without_routes_compares_with_one_that_has_them(via, route, merge, tmp_path):
    def changes(**now):
        before = report(rule("a", finding("fail", via=via)))
        save(tmp_path, before=before, now=report(rule("a", finding(via="other words", **now))))
        merged = merge(tmp_path / "now.json", "--since", tmp_path / "before.json")
        return [change["change"] for change in merged["changes"]]

    assert changes(verdict="fail", route=route) == []
    assert changes(verdict="pass", route=route) == ["closed"]
    assert changes(verdict="fail", route="io-uring") == ["opened", "untested"]
