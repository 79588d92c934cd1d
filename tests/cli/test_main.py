"""What every command shares: usage errors, exit codes, and output that cannot be written."""

import os
import resource
import subprocess
import sys

import pytest
from lab import RAWPROBE

import rawprobe
from rawprobe._cli import limits
from rawprobe._cli.commands import ping
from rawprobe._cli.main import main

COMMANDS = ["check", "baseline", "witness", "profiles", "ping", "tcp", "udp", "doctor", "demo"]


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


def test_version(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr() == (f"rawprobe {rawprobe.__version__}\n", "")


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_is_listed_and_has_help(command, capsys):
    assert main(["--help"]) == 0
    assert f"\n  {command} " in capsys.readouterr().out
    assert main([command, "--help"]) == 0
    assert capsys.readouterr().out.startswith(f"usage: rawprobe {command}")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "give a command: verify, map, check, "),
        (["pong"], "'pong' is not a command: verify, map, check, "),
        (["doctor", "--form", "json"], "unrecognized arguments: --form json"),
        (["doctor", "\x1b[2J\nx"], "unrecognized arguments: \\x1b[2J\\nx"),
        (["check", "--deny", "192.0.2.1", "--"], "-- must be followed by a command"),
        (["witness", "--listen", "127.0.0.1:5300", "--"], "-- must be followed by a command"),
    ],
)
def test_bad_usage_gets_one_line(words, message, capsys):
    assert main(words) == 2
    out, err = capsys.readouterr()
    assert out == ""
    assert err.startswith(f"rawprobe: {message}")
    assert err.count("\n") == 1


@pytest.mark.parametrize(
    ("error", "status", "last_line"),
    [
        (rawprobe.PolicyError("bad\npolicy"), 2, "rawprobe: bad\\npolicy"),
        (rawprobe.PrivilegeError("no socket"), 3, "rawprobe: no socket"),
        (rawprobe.RawprobeError("no engine"), 3, "rawprobe: no engine"),
        (OSError(5, "I/O error"), 3, "rawprobe: failed locally: [Errno 5] I/O error"),
        (
            MemoryError(),
            3,
            "rawprobe: out of memory; a run takes 40 bytes a probe, so split the work",
        ),
        (KeyError(), 3, "rawprobe: internal error; please report the lines above"),
        (ValueError("a bug"), 3, "rawprobe: internal error; please report the lines above"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_no_failure_of_our_own_exits_1(error, status, last_line, monkeypatch, capsys):
    def fail(args):
        raise error

    monkeypatch.setattr(ping, "run", fail)
    assert main(["ping"]) == status
    assert capsys.readouterr().err.rstrip().rpartition("\n")[2] == last_line


def test_only_the_chosen_command_is_imported():
    script = (
        "import sys; from rawprobe._cli.main import main; main(['tcp', '--help']);"
        "print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    loaded = done.stderr.split()
    assert [name for name in COMMANDS if f"rawprobe._cli.commands.{name}" in loaded] == ["tcp"]


def test_a_reader_that_has_left_changes_no_finished_result(lab, closed_pipe):
    done = lab.host("alone").rawprobe("doctor", stdout=closed_pipe, env={"PYTHONUNBUFFERED": ""})
    assert (done.returncode, done.stderr) == (0, "")


def test_a_reader_that_has_left_makes_no_pass_of_a_failure(lab, closed_pipe):
    done = lab.host("alone").rawprobe("tcp", "127.0.0.1", "-p", "9", stdout=closed_pipe)
    assert (done.returncode, done.stderr) == (3, "")


def test_a_closed_stderr_keeps_the_exit_code(lab, closed_pipe):
    assert lab.host("alone").rawprobe("pong", stderr=closed_pipe).returncode == 2


def test_output_lost_to_a_full_disk_is_no_success(lab):
    with open("/dev/full", "w") as full:
        done = lab.host("alone").rawprobe("--version", stdout=full)
    assert done.returncode == 3
    assert done.stderr.endswith("No space left on device\n")


def test_it_runs_with_no_standard_streams(lab):
    script = '"$@" <&- >&- 2>&-'
    done = lab.host("alone").run(["sh", "-c", script, "sh", *RAWPROBE, "ping", "-c1", "::1"])
    assert done.returncode == 0


def test_text_that_the_terminal_cannot_encode_is_escaped(lab):
    done = lab.host("alone").rawprobe(
        "ping", "-c1", "b\xfccher.example", env={"PYTHONIOENCODING": "ascii"}
    )
    assert done.stdout.startswith("error     b\\xfccher.example  The name did not resolve")
    assert done.returncode == 3


def test_the_descriptor_limit_is_raised_and_put_back():
    original = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, original[1]))
    try:
        with limits.more_descriptors():
            assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 256
        assert resource.getrlimit(resource.RLIMIT_NOFILE) == (256, original[1])
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, original)
