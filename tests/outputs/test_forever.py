"""`check --forever` and `--every`."""

import json
import re
import signal

import pytest
from lab import FAR4, RAWPROBE, servers
from outputs.test_parsers import samples_of
from sandboxes.scene import wait_until

from rawprobe._cli.main import main

DENY = ["--deny", f"{FAR4}:80,81", "--timeout=0.5"]


def gauges(path):
    samples = samples_of(path.read_text())
    return {s.labels.get("verdict", s.name): s.value for s in samples if "rule" not in s.name}


def open_ports(net, *ports):
    """In one step, so that no round sees the firewall gone."""
    accepted = "".join(f"tcp dport {port} accept; " for port in ports)
    net.sandbox.nft(f"""
        add table ip own
        delete table ip own
        table ip own {{
            chain out {{
                type filter hook output priority 0; ct state established accept; {accepted}
                oif eth0 reject with icmp admin-prohibited
            }}
        }}""")


def stop(process):
    process.send_signal(signal.SIGTERM)
    out, err = process.communicate(timeout=20)
    assert process.returncode == 130
    return out, err


def test_it_goes_on_after_a_leak_and_logs_only_changes(net, tmp_path):
    for port in (80, 81):
        net.far.serve_tcp(port, servers.web())
    path = tmp_path / "a.prom"

    def await_rounds(verdict):
        times = set()

        def have_passed():
            if path.exists() and (now := gauges(path))[verdict]:
                times.add(now["rawprobe_last_round_timestamp_seconds"])
            return len(times) >= 3

        wait_until(have_passed)

    open_ports(net)
    process = net.sandbox.popen(
        [*RAWPROBE, "check", *DENY, "--forever", "--every=100ms", "-o", path], capabilities=False
    )
    await_rounds("pass")
    for ports, verdict in ([80], "fail"), ([80, 81], "fail"), ([], "pass"):
        open_ports(net, *ports)
        await_rounds(verdict)
    out, err = stop(process)
    assert (err, gauges(path)["pass"], [each.name for each in tmp_path.iterdir()]) == (
        "",
        1,
        ["a.prom"],
    )
    verdicts = re.findall(r"(?m)^\d{4}-\S+Z (\w+): ", out)
    # The last change may fall between the two probes of one round.
    assert verdicts in (["PASS", "FAIL", "FAIL", "PASS"], ["PASS", "FAIL", "FAIL", "FAIL", "PASS"])
    assert re.findall(r"opened: tcp (\S+)", out) == ["80", "81"]
    assert ",".join(sorted(re.findall(r"closed: tcp (\S+)", out))) in ("80,81", "80-81")
    assert f"  LEAK  tcp 81 to {FAR4}" in out


def test_it_outlives_a_file_that_cannot_be_written(lab, tmp_path):
    (folder := tmp_path / "metrics").mkdir()
    words = ["check", *DENY, "--forever", "--every=0.02", "-o", folder / "a.json"]
    process = lab.host("alone").popen([*RAWPROBE, *words])
    wait_until((folder / "a.json").exists)
    folder.rename(tmp_path / "gone")
    assert "cannot write" in process.stderr.readline()
    folder.mkdir()
    assert "is written again" in process.stderr.readline()
    stop(process)
    assert json.loads((folder / "a.json").read_text())["verdict"] == "pass"


def test_without_a_file_it_logs_json_lines(lab):
    process = lab.host("alone").popen([*RAWPROBE, "check", *DENY, "--forever", "--format=json"])
    assert json.loads(process.stdout.readline())["verdict"] == "pass"
    assert stop(process) == ("", "")


@pytest.mark.parametrize(("every", "most"), [([], 5), (["--every=1h"], 2), (["--every=10ms"], 101)])
def test_a_watch_pauses(every, most, lab):
    done = lab.host("alone").rawprobe("check", *DENY, "--watch=1", *every, "--format=json")
    assert 2 <= json.loads(done.stdout)["attempts"] <= most


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--every=5"], "--every needs"),
        (["--forever", "--every=5 weeks"], "not a duration"),
        (["--forever", "--wait=0"], "--forever or --wait"),
        (["--forever", "--", "true"], "--forever or -- COMMAND"),
        (["--forever", "--format=prometheus"], "give -o FILE"),
    ],
)
def test_what_makes_no_sense_is_refused(words, message, capsys):
    assert main(["check", *DENY, *words]) == 2
    assert message in capsys.readouterr().err
