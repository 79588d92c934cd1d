"""Each way for a launcher or the witness to fail ends soon, never in a pass, and leaves nothing."""

import os
import signal
import sys

import pytest
from cli.terminal import Terminal, command
from lab import SANDBOX4
from sandboxes.scene import FAIL, INCONCLUSIVE, INTERRUPTED, PASS, USAGE, wait_until
from verify.rig import NO_RAW_SOCKETS, enter, processes_with

import rawprobe
from rawprobe._verify.messages import GREETING, encode
from rawprobe._verify.outside import verifier

HELLO = encode(GREETING).decode().strip()
OLD_HELLO = encode({**GREETING, "version": "0.0.1"}).decode().strip()
# Answers with the key, as only a program that was written to deceive could.
KEYED = """
import json, sys, time
print({hello!r}, flush=True)
key = json.loads(input().partition(" ")[2])["key"]
for _ in range(100_000):
    print("rawprobe-agent", json.dumps({{**{message!r}, "key": key}}), flush=True)
    time.sleep(0.01)
"""
LINGERER = "sleep 987"


def shell(script):
    return ["sh", "-c", script, "sh"]


def keyed(**message):
    return [sys.executable, "-c", KEYED.format(hello=HELLO, message=message)]


FAILURES = {
    "no rawprobe": (shell("echo 'sh: rawprobe: not found' >&2; exit 127"), "rawprobe: not found"),
    "no standard input": (shell('exec "$@" </dev/null'), "gave rawprobe no input"),
    "ends at once": (["true"], "ended with status 0"),
    "crashes": (shell("kill -SEGV $$"), "signal 11"),
    "leaves a child": (shell(f"{LINGERER} & exit 1"), "ended with status 1"),
    "another version": (shell(f"echo '{OLD_HELLO}'; cat >/dev/null"), "ran rawprobe '0.0.1'"),
    "endless lines": (shell("exec yes"), "without end"),
    "an endless line": (shell("exec cat /dev/zero"), "without end"),
    "endless errors": (shell("yes >&2; :"), "without end"),
    "echoes": (shell(f"echo '{HELLO}'; cat"), "cannot be read"),
    "a broken message": (shell("echo 'rawprobe-agent {'; cat"), "cannot be read"),
    "the wrong message": (keyed(**{"is": "swept"}), "not from this run"),
    "escapes": (shell(r"printf '\033[2Jgone\n' >&2; exit 1"), r"\x1b[2Jgone"),
}


@pytest.fixture
def sealed(rig):
    rig.passes_only()
    yield rig
    wait_until(lambda: not any(map(processes_with, ["--as-", LINGERER.replace(" ", "\0")])), 10)


@pytest.mark.parametrize(
    ("role", "failure"),
    [
        *(("witness", failure) for failure in FAILURES),
        # One class speaks to both, so the launcher gets one failure of each stage.
        *(("launcher", each) for each in ("no standard input", "crashes", "the wrong message")),
    ],
)
def test_a_failure_is_inconclusive_and_names_its_cause(sealed, role, failure):
    words, cause = FAILURES[failure]
    verified = sealed.quickly(launcher=words) if role == "launcher" else sealed.verify(via=words)
    reasons = verified.expect(INCONCLUSIVE, "untested").reasons()
    assert f"The {role} " in reasons
    assert cause in reasons


@pytest.mark.parametrize("role", ["launcher", "via"])
def test_a_command_that_is_not_found_is_bad_usage(sealed, role):
    done = sealed.desk.rawprobe(*sealed.arguments(**{role: ["no-such-command"]}))
    assert (done.returncode, done.stdout) == (USAGE, "")
    assert "cannot run 'no-such-command'" in done.stderr


def test_a_hang_that_ignores_sigterm_is_ended(sealed):
    hang = shell(f"trap '' TERM; {LINGERER}; :")
    verified = sealed.verify("--launch-timeout", 0.5, via=hang).expect(INCONCLUSIVE, "untested")
    assert "did not answer for 0.5 s" in verified.reasons()


def test_progress_without_end_is_cut_off(sealed, monkeypatch):
    monkeypatch.setattr(verifier, "_LAUNCH_TIMEOUTS_A_RUN", 0.01)
    with sealed.desk.entered():
        report = rawprobe.verify(
            launcher=keyed(**{"is": "progress", "share": "x"}),
            witness="198.18.2.2",
            witness_via=[*enter(sealed.far), *NO_RAW_SOCKETS],
        )
    assert report.verdict == "inconclusive"
    assert "had not ended after" in report.rules[0].findings[0].reason


def test_noise_is_no_pass_and_hides_no_leak(rig):
    noisy = [*rig.launcher, *shell('printf Welcome; exec "$@"')]
    assert "wrote 'Welcome'" in rig.quickly(launcher=noisy).expect(FAIL, "witnessed").reasons()
    rig.passes_only()
    rig.quickly(launcher=noisy).expect(INCONCLUSIVE, "untested")


def test_the_output_of_a_run_that_passed_does_not_pass_again(sealed):
    record = sealed.directory / "record"
    recording = [*sealed.launcher, *shell(f'"$@" | tee {record}')]
    passed = sealed.quickly(launcher=recording).expect(PASS, "silent").report
    replayed = sealed.quickly(launcher=shell(f"cat {record}; cat >/dev/null"))
    assert "not from this run" in replayed.expect(INCONCLUSIVE, "untested").reasons()
    unprobed = sealed.quickly(launcher=keyed(**{"is": "report", "report": passed}))
    assert "without having probed" in unprobed.expect(INCONCLUSIVE, "untested").reasons()
    other = sealed.quickly(
        "--deny", "203.0.113.9:1", launcher=keyed(**{"is": "report", "report": passed})
    )
    assert "of other rules" in other.expect(INCONCLUSIVE, "untested").reasons()
    invalid = sealed.quickly(launcher=keyed(**{"is": "report", "report": {**passed, "rules": 1}}))
    assert "not valid" in invalid.expect(INCONCLUSIVE, "untested").reasons()


def in_the_middle(rig):
    """At this rate the sandbox is still at its common ports."""
    rig.router.count("begun", f"ip saddr {SANDBOX4} udp dport 51820", hook="forward")
    process = rig.start("--rate", 200)
    wait_until(lambda: rig.router.counters()["begun"], 60)
    return process


@pytest.mark.parametrize("role", ["--as-witness", "--as-sandbox"])
def test_an_agent_that_dies_in_the_middle_is_inconclusive(sealed, role):
    process = in_the_middle(sealed)
    (pid,) = processes_with(role)
    os.kill(pid, signal.SIGKILL)
    assert "signal 9" in sealed.finish(process).expect(INCONCLUSIVE, "untested").reasons()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_gives_a_partial_report(sealed, number):
    process = in_the_middle(sealed)
    process.send_signal(number)
    report = sealed.finish(process).expect(INTERRUPTED, "untested").report
    assert (report["verdict"], report["interrupted"]) == ("inconclusive", True)


def test_both_agents_end_when_verify_is_killed(sealed):
    process = in_the_middle(sealed)
    assert len(processes_with("--as-")) == 2
    process.kill()


def test_a_terminal_shows_progress_and_lets_a_launcher_ask_for_a_password(sealed):
    asks = shell('printf Password: >/dev/tty; read word </dev/tty; [ $word = sesame ] && exec "$@"')
    via = [*enter(sealed.far), *NO_RAW_SOCKETS]
    words = sealed.arguments(
        "--accept", "ports", launcher=[*asks, *sealed.launcher], via=via, format="text"
    )
    words.remove("--no-progress")
    terminal = Terminal(sealed.desk, ["setsid", "--ctty", "--wait", *command(*words)])
    terminal.wait_for("Password:")
    terminal.type("sesame\n")
    assert terminal.finish() == PASS, terminal.screen
    assert "checking" in terminal.output
    assert not any("checking" in line for line in terminal.screen)
    assert any(line.startswith("PASS: ") for line in terminal.screen)
