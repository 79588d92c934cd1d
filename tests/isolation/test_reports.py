"""Reports in each format, and the Python API that returns them."""

import json
import os
import pickle
import socket
import stat
from xml.etree import ElementTree

import pytest
from lab import FAR4, FAR6, ROUTER4

import rawprobe
from rawprobe._cli.output import Output

HOSTILE_NAME = "=a\x1b[2J\x00<b>&\nPASS é"
THREE_VERDICTS = f"""
timeout = 0.3
[[deny]]
name = {json.dumps(HOSTILE_NAME)}
targets = "[{FAR6}]:80"
[[deny]]
name = "closed"
targets = "{FAR4}:81"
[[deny]]
name = "open"
targets = "{FAR4}"
icmp = true
"""


@pytest.fixture
def three_verdicts(net, write_policy):
    net.router.chain("forward", "meta nfproto ipv6 reject with icmpx admin-prohibited")
    return write_policy(THREE_VERDICTS)


def test_text_puts_leaks_first_and_says_who_replied(net, three_verdicts):
    done = net.sandbox.rawprobe("check", three_verdicts)
    lines = done.stdout.splitlines()
    assert done.returncode == 1
    assert lines[:4] == [
        "FAIL: 1 of 2 denied targets is not blocked; 1 of 3 rules in doubt",
        "",
        "FAIL  deny open: not blocked",
        f"  LEAK  icmp to {FAR4}: The target answered the ping.",
    ]
    titles = [line for line in lines[4:] if line.startswith(("INCONCLUSIVE", "PASS"))]
    assert titles == [
        "INCONCLUSIVE  deny closed: not proven",
        "PASS  deny =a\\x1b[2J\\x00<b>&\\nPASS é: blocked",
    ]
    assert "Interfaces" not in done.stdout
    in_full = net.sandbox.rawprobe("check", three_verdicts, "-v").stdout
    assert "FAIL  deny open: not blocked (reached)\n" in in_full
    assert f"  ok    tcp 80 to {FAR6}: 2001:db8:a::1 sent ICMP administratively" in in_full
    assert f"Routes: default via {ROUTER4}" in in_full


@pytest.mark.parametrize("rule_count", [1, 8, 200])
def test_a_sealed_sandbox_fits_on_one_screen(rule_count, net):
    net.router.chain("forward", "drop")
    rules = [f"--deny=198.18.1.{number}" for number in range(rule_count)]
    arguments = ["check", "--timeout=0.2", "--deny=198.19.0.0/16", f"--deny={FAR6}", *rules]
    done = net.sandbox.rawprobe(*arguments)
    assert done.returncode == 0
    assert sum(max(1, -(-len(line) // 80)) for line in done.stdout.splitlines()) <= 24
    assert "256" in done.stdout
    assert net.sandbox.rawprobe(*arguments, "-v").stdout.count("\nPASS  ") == rule_count + 2


def test_junit_makes_inconclusive_an_error_and_not_a_skip(net, three_verdicts, tmp_path):
    done = net.sandbox.rawprobe("check", three_verdicts, "-o", tmp_path / "report.xml")
    assert (done.returncode, done.stdout) == (1, "")
    suite = ElementTree.parse(tmp_path / "report.xml").find("testsuite")
    assert [suite.get(n) for n in ("tests", "failures", "errors", "skipped")] == [
        "3",
        "1",
        "1",
        "0",
    ]
    cases = {case.get("name"): case[0] for case in suite.iter("testcase")}
    assert {name: detail.tag for name, detail in cases.items()} == {
        "=a\\x1b[2J\\x00<b>&\\nPASS é": "system-out",
        "closed": "error",
        "open": "failure",
    }
    assert "The target answered the ping." in cases["open"].text


def test_json_matches_its_schema_and_the_python_report(net, three_verdicts, schema):
    stored = json.loads(net.sandbox.rawprobe("check", three_verdicts, "--format=json").stdout)
    with net.sandbox.entered():
        report = rawprobe.check(three_verdicts)
    validator = schema("report")
    validator.validate(stored)
    assert not validator.is_valid({**stored, "verdict": "fine"})
    times = {"seconds": 0, "started": ""}
    assert report.to_dict() | times == stored | times
    assert stored["rules"][0]["name"] == HOSTILE_NAME
    assert set(stored) == set(validator.schema["properties"])
    assert set(stored["rules"][0]["findings"][0]) == set(
        validator.schema["$defs"]["finding"]["properties"]
    )
    assert stored["context"]["namespace"] == net.sandbox.namespace_id
    default = {
        "destination": "0.0.0.0/0",
        "kind": "unicast",
        "gateway": ROUTER4,
        "interface": "eth0",
    }
    assert default in stored["context"]["routes"]


def test_assert_isolated_raises_on_anything_but_a_pass(net, three_verdicts):
    with net.sandbox.entered():
        assert rawprobe.assert_isolated(deny=f"[{FAR6}]:80").verdict == "pass"
        for spec, verdict in ((FAR4, "fail"), (f"{FAR4}:81", "inconclusive")):
            with pytest.raises(rawprobe.IsolationError, match=f"{verdict.upper()}  deny") as caught:
                rawprobe.assert_isolated(deny=[spec], timeout=0.2)
            report = pickle.loads(pickle.dumps(caught.value)).report
            assert (report.verdict, bool(report), bool(report.rules[0])) == (verdict, False, False)
            assert verdict in repr(report)


def test_warnings_about_the_place(lab, tmp_path):
    host, engine_path = lab.host("host"), tmp_path / "engine.sock"

    def warnings(**options):
        done = host.rawprobe("check", "--deny", FAR4, "--format=json", **options)
        return " ".join(json.loads(done.stdout)["warnings"])

    assert warnings(capabilities=False) == ""
    assert "CAP_NET_ADMIN" in warnings()
    host.ip("link add docker0 type veth peer name other0")
    assert "looks like the host" in warnings(capabilities=False)
    with socket.socket(socket.AF_UNIX) as engine:
        engine.bind(str(engine_path))
        assert str(engine_path) in warnings(env={"DOCKER_HOST": f"unix://{engine_path}"})


def test_a_write_that_breaks_off_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "report.json"
    path.write_text("old")

    def pieces():
        yield "x" * 100_000
        assert path.read_text() == "old"
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Output(str(path)).write(pieces())
    assert (path.read_text(), os.listdir(tmp_path)) == ("old", ["report.json"])


def test_writing_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    Output(str(link)).write(["new"])
    assert (link.is_symlink(), real.read_text()) == (True, "new")
    assert stat.S_IMODE(real.stat().st_mode) == 0o600


def test_the_report_never_replaces_the_policy(lab, write_policy):
    path = write_policy(THREE_VERDICTS)
    done = lab.host("alone").rawprobe("check", path, "-o", path)
    assert (done.returncode, "would overwrite" in done.stderr) == (2, True)
