"""The main job: each verdict, the gate, and the data files that a wheel must carry."""

import json
import sys
from importlib.resources import files

import pytest

import rawprobe


def test_a_leak_fails(loopback, command):
    done = command("check", "--deny", f"{loopback.spec}:{loopback.open_tcp}", "--format", "json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["verdict"]) == (1, "fail")
    assert report["rules"][0]["evidence"] == "reached"


def test_a_closed_port_of_the_sandbox_itself_passes(loopback):
    report = rawprobe.check(deny=[f"{loopback.spec}:{loopback.closed_tcp}"])
    assert (report.verdict, report.rules[0].evidence) == ("pass", "reset")


def test_silence_is_inconclusive_when_strict(loopback):
    silent = f"{loopback.spec}:{loopback.silent_udp}/udp"
    with pytest.raises(rawprobe.IsolationError) as caught:
        rawprobe.assert_isolated(deny=[silent], strict=True, timeout=0.2)
    assert caught.value.report.verdict == "inconclusive"


def test_a_pass_starts_the_workload(loopback, command):
    done = command(
        *("check", "--timeout", 0.2, "--deny", f"{loopback.spec}:{loopback.silent_udp}/udp"),
        *("--allow", f"{loopback.spec}:{loopback.open_tcp}"),
        *("--", sys.executable, "-c", "raise SystemExit(42)"),
    )
    assert done.returncode == 42, done.stdout + done.stderr


def test_profiles_and_schemas_are_installed(command):
    done = command("check", "--profile", "cloud-metadata", "--dry-run")
    assert done.returncode == 0, done.stderr
    assert "169.254.169.254" in done.stdout
    for name in "policy", "report":
        assert json.loads(files(rawprobe).joinpath(f"schemas/{name}.schema.json").read_text())
    assert files(rawprobe).joinpath("py.typed").is_file()


def test_the_pytest_plugin_is_registered(loopback, isolation):
    assert isolation.check(deny=[f"{loopback.spec}:{loopback.echo_udp}/udp"]).verdict == "fail"
