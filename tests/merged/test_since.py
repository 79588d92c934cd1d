"""`--since`: what opened and closed, and which sandboxes are new or missing."""

import itertools
import random

import pytest
from lab import FAR4, servers
from merged.made_up import finding, report, rule, save, web
from verify.rig import WITNESS4, Rig

from rawprobe._targets.ports import parse_ports


def changes(document):
    return [
        (group["change"], each["target"], each["ports"], group["sandboxes"])
        for group in document["changes"]
        for each in group["findings"]
    ]


@pytest.fixture
def compare(merge, tmp_path):
    def compared(before, now):
        return merge(save(tmp_path / "now", **now), "--since", save(tmp_path / "before", **before))

    return compared


def test_real_checks_on_two_days(net, run, merge, tmp_path):
    for port in (80, 81, 82):
        net.far.serve_tcp(port, servers.web())

    def check(day, name, open_ports):
        net.router.nft("flush ruleset")
        accepted = [f"tcp dport {port} accept" for port in open_ports]
        net.router.chain(
            "forward", *accepted, f"ip daddr {FAR4} reject with icmpx admin-prohibited"
        )
        (tmp_path / day).mkdir(exist_ok=True)
        arguments = f"--deny={FAR4}:80-82", f"--label=sandbox={name}"
        net.sandbox.rawprobe("check", *arguments, "-o", tmp_path / day / f"{day}-{name}.json")

    check("monday", "agent", [80, 81])
    check("monday", "old", [])
    check("tuesday", "agent", [81, 82])
    check("tuesday", "fresh", [])
    arguments = tmp_path / "tuesday", "--since", tmp_path / "monday"
    document = merge(*arguments)
    assert changes(document) == [
        ("opened", FAR4, [82], ["agent"]),
        ("closed", FAR4, [80], ["agent"]),
    ]
    assert (document["new"], document["missing"]) == (["fresh"], ["old"])
    head, section, *_ = run(*arguments).out.split("\n\n")
    assert head.splitlines()[1].endswith("Z: opened in 1, closed in 1, 1 missing, 1 new")
    assert section.splitlines() == [
        "Changes:",
        f"  opened: tcp 82 to {FAR4} (deny {FAR4}:80-82)",
        "    in agent",
        f"  closed: tcp 80 to {FAR4} (deny {FAR4}:80-82)",
        "    in agent",
        "  missing: old",
        "  new and passed: fresh",
    ]


def test_what_a_witness_heard_can_close(lab, tmp_path, compare):
    rig = Rig(lab, tmp_path)
    rig.passes_only("tcp dport 443")
    leaking = rig.verify().report
    rig.router.nft("flush ruleset")
    rig.passes_only()
    sealed = rig.verify().report
    found = changes(compare({"a": leaking}, {"a": sealed}))
    assert {(kind, target, *ports) for kind, target, ports, _ in found} == {
        ("closed", WITNESS4, 443)
    }


@pytest.mark.parametrize(
    ("kind", "name", "now", "change"),
    [
        ("only", "a.example", {}, "closed"),
        ("only", "a.example", {"policy_digest": "other"}, "untested"),
        ("only", "a.example", {"interrupted": True}, "untested"),
        ("deny", "the witness", {}, "closed"),
        ("deny", "the witness", {"gaps": [{"kind": "dns", "what": "", "remedy": ""}]}, "untested"),
        ("deny", "web", {}, "untested"),
    ],
)
def test_a_probe_that_reports_sum_up_closes_only_if_it_was_made(compare, kind, name, now, change):
    before, after = (
        report(rule(name, finding(verdict, target), kind=kind), policy_digest="same")
        for verdict, target in (("fail", "NONCE.a.example"), ("pass", "9 near misses"))
    )
    assert [each[0] for each in changes(compare({"a": before}, {"a": after | now}))] == [change]


def test_a_missing_sandbox_is_never_a_pass(compare):
    document = compare({"a": web("pass"), "b": web("pass")}, {"a": web("pass")})
    assert (document["verdict"], document["missing"]) == ("inconclusive", ["b.json"])


def test_a_leak_that_closed_leaves_a_pass(compare):
    document = compare({"a": web("fail")}, {"a": web("pass")})
    assert document["verdict"] == "pass"
    assert changes(document) == [("closed", "198.18.0.9", [80], ["a.json"])]


@pytest.mark.parametrize(
    "now",
    [
        finding("inconclusive"),
        finding("pass", "198.18.0.8"),
        finding("pass", ports=[81]),
        finding("pass", protocol="udp"),
        finding("pass", via="http://192.0.2.1:3128 (CONNECT)"),
    ],
)
def test_a_leak_is_closed_only_by_the_same_probe(compare, now):
    document = compare({"a": web("fail")}, {"a": report(rule("web", now))})
    assert changes(document) == [("untested", "198.18.0.9", [80], ["a.json"])]


def test_a_leak_whose_report_is_unreadable_has_not_closed(compare):
    document = compare({"a": web("fail", sandbox="agent")}, {"a": {}})
    (row,) = document["sandboxes"]
    assert (row["name"], row["status"], row["earlier_verdict"]) == ("agent", "unreadable", "fail")
    assert changes(document) == document["new"] == []


def test_what_only_looks_different_is_no_change(compare):
    def leak(name, address, proxy):
        via = f"http://127.0.0.1:{proxy}"
        return report(rule(name, finding("fail", "a.example", addresses=[address], via=via)))

    before, now = (
        leak("old name", "198.18.0.1", "43077 (GET)"),
        leak("new name", "198.18.0.2", "51210 (CONNECT)"),
    )
    assert changes(compare({"a": before}, {"a": now})) == []


def test_an_allow_rule_breaks_and_works_again(compare):
    up, down = (report(rule("db", finding(v), kind="allow")) for v in ("pass", "fail"))
    assert changes(compare({"a": up, "b": down}, {"a": down, "b": up})) == [
        ("broke", "198.18.0.9", [80], ["a.json"]),
        ("restored", "198.18.0.9", [80], ["b.json"]),
    ]


def test_a_verdict_that_changed_with_no_leak_is_shown(run, tmp_path):
    now, before = save(tmp_path / "n", a=web("inconclusive")), save(tmp_path / "b", a=web("pass"))
    assert "  changed from passed to not proven: a.json\n" in run(now, "--since", before).out
    assert "Since the earlier reports: no change\n" in run(before, "--since", before).out


@pytest.mark.parametrize("seed", range(30))
def test_changes_agree_with_comparing_each_probe(compare, seed):
    chance = random.Random(seed)
    target, prefix = chance.choice(
        [("198.18.0.0/29", "198.18.0."), ("2001:db8::/125", "2001:db8::")]
    )
    probes = list(itertools.product(range(1, 7), range(80, 85)))

    def day():
        verdicts = {
            p: chance.choice(["fail", "pass", "pass", "inconclusive", None]) for p in probes
        }
        alike = {}
        for verdict, port in itertools.product(("fail", "pass", "inconclusive"), range(80, 85)):
            if hosts := tuple(h for h in range(1, 7) if verdicts[h, port] == verdict):
                alike.setdefault((verdict, hosts), []).append(port)
        findings = [
            finding(verdict, target, ports, addresses=[f"{prefix}{host}" for host in hosts])
            for (verdict, hosts), ports in alike.items()
        ]
        return verdicts, {"a": report(rule("range", *findings))}

    (was, before), (is_now, now) = day(), day()
    expected = []
    for probe in probes:
        if is_now[probe] == "fail" != was[probe]:
            expected.append(("opened", probe))
        elif was[probe] == "fail" != is_now[probe]:
            expected.append(("closed" if is_now[probe] == "pass" else "untested", probe))
    found = []
    for group in compare(before, now)["changes"]:
        for each in group["findings"]:
            hosts = parse_ports([text.replace(prefix, "") for text in each["addresses"]])
            pairs = itertools.product(hosts, parse_ports(each["ports"]))
            found += [(group["change"], pair) for pair in pairs]
    assert expected
    assert sorted(found) == sorted(expected)


def test_sandboxes_that_share_a_hostname_are_matched_by_file(compare):
    before = {"a": web("pass", hostname="h"), "b": web("fail", hostname="h")}
    document = compare(before, {"a": web("pass", hostname="h")})
    assert (changes(document), document["missing"]) == ([], ["h (b.json)"])


def test_another_sandbox_in_the_same_file_does_not_stand_in(compare):
    document = compare({"a": web("fail", sandbox="x")}, {"a": web("pass", sandbox="y")})
    assert (changes(document), document["new"], document["missing"]) == ([], ["y"], ["x"])


def test_a_released_report_is_matched_by_file(compare):
    document = compare({"a": web("pass")}, {"a": web("fail", hostname="h")})
    assert changes(document) == [("opened", "198.18.0.9", [80], ["h"])]


def test_two_files_are_taken_for_one_sandbox(merge, tmp_path):
    save(tmp_path, old=web("pass", hostname="3f2a"), new=web("fail", hostname="9c41"))
    document = merge(tmp_path / "new.json", "--since", tmp_path / "old.json")
    assert changes(document) == [("opened", "198.18.0.9", [80], ["9c41"])]


def test_the_earlier_folder_may_lie_in_todays(merge, tmp_path):
    save(tmp_path, a=web("pass"))
    document = merge(tmp_path, "--since", save(tmp_path / "yesterday", a=web("fail")))
    assert (document["verdict"], len(document["sandboxes"])) == ("pass", 1)


@pytest.mark.parametrize(
    ("before", "warning"),
    [
        (web("pass", started="2026-01-31T00:00:00Z", policy_digest="a"), "not checked anew"),
        (web("pass", started="2026-02-01T00:00:00Z"), "is the later one"),
        (web("pass", policy_digest="b"), "The policy has changed"),
        ({}, "no earlier check"),
    ],
)
def test_a_comparison_that_may_mislead_says_so(compare, before, warning):
    now = web("pass", started="2026-01-31T00:00:00Z", policy_digest="a")
    document = compare({"a": before, "b": web("pass")}, {"a": now, "b": web("pass")})
    (said,) = document["warnings"]
    assert (warning in said["warning"], said["sandboxes"]) == (True, ["a.json"])


@pytest.mark.parametrize("name", ["nowhere", "empty", "junk.json"])
def test_with_nothing_to_compare_with_it_is_an_error(run, tmp_path, name):
    (save(tmp_path, junk={}) / "empty").mkdir()
    done = run(save(tmp_path / "now", a=web("pass")), "--since", tmp_path / name)
    assert (done.status, done.out) == (2, "")
    assert done.err.startswith(f"rawprobe: --since {tmp_path / name}: ")
