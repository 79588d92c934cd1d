"""Progress, on a terminal and off one."""

import re
import subprocess

import pytest
from cli.terminal import COLOUR, WITHOUT_RICH, Terminal, command
from lab import FAR4, RAWPROBE

LONG_PING = ("ping", "127.0.0.1", "-c", "5000", "--interval", "0.02", "--timeout", "60")
SHORT_PING = ("ping", "127.0.0.1", "-c", "12", "--interval", "0.02")


@pytest.fixture
def host(lab):
    return lab.host("alone")


@pytest.mark.parametrize(("columns", "env"), [(100, {}), (45, {"NO_COLOR": "1"})])
def test_the_bar_stays_below_the_results_and_leaves_no_trace(host, columns, env):
    terminal = Terminal(host, command(*LONG_PING), columns, env)
    terminal.wait_for(r"(answered .*\n){8}.*%, \d+ of 5,000 probes")
    assert terminal.finish(interrupt=True) == 130
    results, _, summary = "\n".join(terminal.screen).partition("\nnote: ")
    assert re.fullmatch(r"(answered  127\.0\.0\.1  [\d.]+ ms  ttl 64\n)+", results + "\n")
    assert "%" not in summary
    assert ("left" in terminal.output, bool(COLOUR.search(terminal.output))) == (not env, not env)


@pytest.mark.parametrize(
    ("before", "options"),
    [
        (WITHOUT_RICH, {}),
        ("pass", {"env": {"TERM": "dumb"}}),
        ("pass", {"stdout": subprocess.PIPE}),
    ],
    ids=["no rich", "dumb", "piped results"],
)
def test_plain_lines_stand_in_for_the_bar(host, before, options):
    terminal = Terminal(host, command(*SHORT_PING, before=before), **options)
    assert terminal.finish() == 0
    assert re.search(r"(?m)^progress: \d+%, \d+ of 12 probes, ", terminal.output)
    assert "\x1b" not in terminal.output


def test_a_log_gets_plain_lines_unless_asked_not_to(host):
    done = host.run(command(*SHORT_PING), env={"FORCE_COLOR": "1"})
    assert (done.stderr[:10], "\x1b" in done.stderr) == ("progress: ", False)
    assert len(done.stdout.splitlines()) == 12
    assert "progress" not in host.run(command(*SHORT_PING, "--no-progress")).stderr


def test_a_short_run_shows_nothing_and_loads_no_rich(host):
    ping = [RAWPROBE[0], "-X", "importtime", *RAWPROBE[1:], "ping", "-c1", "127.0.0.1"]
    terminal = Terminal(host, ping)
    assert terminal.finish() == 0
    assert "_cli.progress" in terminal.output
    assert not re.search(r"\x1b|\brich\b|progress:", terminal.output)


def test_checks_and_traces_say_what_they_are_doing(net):
    net.router.chain("forward", "drop")
    check = ("check", "--deny", FAR4, "--timeout", "0.2", "--watch", "0.5", "--explain")
    done = net.sandbox.run(command(*check))
    assert "progress: tracing, " in done.stderr
    assert (done.returncode, done.stdout[:4]) == (0, "PASS")
    done = net.sandbox.run(
        command("check", "--deny", "198.18.0.0/24", "--timeout", "0.2"), capabilities=False
    )
    assert re.search(r"progress: \d+%, [\d,]+ of 3,072 probes sent", done.stderr)
    done = net.sandbox.run(command("trace", FAR4, "--timeout", "0.2"))
    assert done.stderr.startswith("progress: tracing")
