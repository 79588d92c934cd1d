"""`--copy`, into sandboxes that have only python3, or only a shell. tests/containers has images."""

import ast
import shutil
import signal
import sys
from pathlib import Path

import pytest
from sandboxes.scene import FAIL, INCONCLUSIVE, INTERRUPTED, PASS, wait_until
from verify.rig import NO_RAW_SOCKETS, enter, processes_with

from rawprobe._verify.launcher import copying, interpreter

PYTHON = Path(sys.executable).resolve()
PACKAGE = Path(copying.__file__).parents[1]


def with_only(rig, script=None):
    """Words that hide rawprobe, and leave one python3 on PATH. `script` runs in it first."""
    folder = rig.directory / "bin"
    folder.mkdir(exist_ok=True)
    first = f"echo '{script}';" if script else ""
    (folder / "python3").write_text(
        f'#!/bin/sh\n{{ {first} exec /bin/cat; }} | {PYTHON} "$@"\n'
        if script
        else f'#!/bin/sh\nexec {PYTHON} "$@"\n'
    )
    (folder / "python3").chmod(0o755)
    return ["/usr/bin/env", "-i", f"PATH={folder}"]


def with_a_shell(rig, shell="dash", tools=("chmod", "head", "mkdir", "rm", "uname")):
    """Words that leave only these on PATH, beside what `with_only` put there."""
    folder = rig.directory / "bin"
    folder.mkdir(exist_ok=True)
    for name, program in {"sh": shell, **{tool: tool for tool in tools}}.items():
        (folder / name).symlink_to(shutil.which(program))
    return ["/usr/bin/env", "-i", f"PATH={folder}"]


def jail(rig, *mounts):
    """Only the folder `scratch` can be written to."""
    scratch = rig.directory / "scratch"
    scratch.mkdir(exist_ok=True)
    hidden = ["--tmpfs", PACKAGE, "--remount-ro", PACKAGE]
    bwrap = ["bwrap", "--ro-bind", "/", "/", *hidden, "--bind", scratch, scratch, *mounts]
    return [*enter(rig.sandbox), *bwrap, "--cap-drop", "ALL"]


NO_PROC = ("--tmpfs", "/proc")


def test_a_sealed_sandbox_with_only_python_passes_and_needs_no_file(rig):
    rig.passes_only()
    launcher = [*jail(rig), *with_only(rig)]
    assert "--copy, a shell is enough" in rig.quickly(launcher=launcher).reasons()
    rig.quickly("--copy", "--explain", launcher=launcher).expect(PASS, "silent")


def test_without_proc_it_loads_from_a_temporary_folder_and_leaves_it_empty(rig):
    rig.passes_only("tcp dport 8443")
    scratch = rig.directory / "scratch"
    launcher = [*jail(rig, *NO_PROC), *with_only(rig), f"TMPDIR={scratch}", f"HOME={scratch}"]
    verified = rig.quickly("--copy", launcher=launcher).expect(FAIL, "witnessed")
    assert verified.witnessed() == {("tcp", 8443, None)}
    assert not list(scratch.iterdir())


def test_the_witness_can_be_copied_too(rig):
    rig.passes_only("udp dport 123")
    via = [*enter(rig.far), *NO_RAW_SOCKETS, *with_only(rig)]
    assert rig.verify("--witness-copy", via=via).witnessed() == {("udp", 123, None)}


@pytest.mark.parametrize("having", [with_only, with_a_shell])
def test_nowhere_to_load_code_from(rig, having):
    verified = rig.quickly("--copy", launcher=[*jail(rig, *NO_PROC), *having(rig)])
    reasons = verified.expect(INCONCLUSIVE, "untested").reasons()
    assert "nowhere to load code from" in reasons
    assert "--network container:NAME" in reasons


@pytest.mark.parametrize("having", [with_only, with_a_shell])
def test_another_architecture(rig, having):
    verified = rig.quickly("--copy", launcher=["setarch", "linux32", *having(rig)])
    assert "its architecture is " in verified.expect(INCONCLUSIVE, "untested").reasons()


WITHOUT_SSL = 'import sys; sys.modules["ssl"] = None'


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ('import sys; sys.version_info, sys.version = (3, 9), "3.9.2"', "its python3 is 3.9.2"),
        ("import os; os.confstr = lambda name: None", "its C library is musl"),
        (WITHOUT_SSL, "lacks part of the standard library"),
    ],
)
def test_an_unsuitable_python_and_no_shell(rig, script, cause):
    verified = rig.quickly("--copy", launcher=with_only(rig, script))
    assert cause in verified.expect(INCONCLUSIVE, "untested").reasons()


@pytest.mark.parametrize("shell", ["dash", "bash"])
def test_a_shell_takes_over_from_an_unsuitable_python_and_no_file_stays(rig, shell):
    rig.passes_only("tcp dport 8443")
    scratch = rig.directory / "scratch"
    with_only(rig, WITHOUT_SSL)
    (odd := scratch / "a $b 'c").mkdir(parents=True)
    launcher = [*jail(rig), *with_a_shell(rig, shell), f"TMPDIR={odd}"]
    verified = rig.quickly("--copy", launcher=launcher).expect(FAIL, "witnessed")
    assert verified.witnessed() == {("tcp", 8443, None)}
    assert not list(odd.iterdir())


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL])
def test_nothing_stays_when_verify_is_ended(rig, number):
    rig.passes_only()
    rig.router.count("probes", "iifname eth0 meta l4proto tcp", hook="prerouting")
    scratch = rig.directory / "scratch"
    launcher = [*jail(rig), *with_a_shell(rig), f"TMPDIR={scratch}"]
    process = rig.start("--copy", "--watch", 60, launcher=launcher)
    wait_until(lambda: rig.router.counters()["probes"])
    assert processes_with(f"{scratch}/.rawprobe-")
    assert not list(scratch.iterdir())
    process.send_signal(number)
    assert process.wait(20) == (INTERRUPTED if number == signal.SIGHUP else -number)
    wait_until(lambda: not processes_with(str(scratch)))


def test_a_folder_that_fills_up_is_named_as_the_cause(rig):
    small = ["--size", 1 << 20, "--tmpfs", "/var/tmp"]
    launcher = [*jail(rig, *small), *with_a_shell(rig), "TMPDIR=/var/tmp"]
    verified = rig.quickly("--copy", launcher=launcher).expect(INCONCLUSIVE, "untested")
    assert "its temporary folder is full" in verified.reasons()


def test_a_shell_that_can_write_no_program(rig):
    verified = rig.quickly("--copy", launcher=with_a_shell(rig, tools=()))
    assert "its shell finds no chmod" in verified.expect(INCONCLUSIVE, "untested").reasons()


@pytest.mark.parametrize(
    ("launcher", "cause"),
    [
        (["env", "PATH=/nowhere"], "It must find sh"),
        (["sh", "-c", 'exec "$@" </dev/null', "sh"], "pass standard input on"),
    ],
)
def test_no_program_or_no_input(rig, launcher, cause):
    verified = rig.quickly("--copy", launcher=launcher)
    assert cause in verified.expect(INCONCLUSIVE, "untested").reasons()


@pytest.mark.parametrize(
    "script",
    [
        "set -x; TOKEN=hunter2; export https_proxy=http://me:hunter2@proxy.example:3128; exit 1",
        "echo 'cannot reach http://me:hunter2 /#@@proxy.example' >&2; exit 1",
        "printf 'me:%05000dhunter2@proxy.example' 0 >&2; exit 1",
        'echo proxy=me:hunter2@proxy.example:3128; exec "$@"',
    ],
)
def test_a_launcher_s_secrets_stay_out_of_the_report(rig, script):
    rig.passes_only()
    verified = rig.quickly(launcher=[*rig.launcher, "sh", "-c", script, "sh"])
    assert verified.status == INCONCLUSIVE
    assert "hunter2" not in repr(verified)


def test_the_python_that_is_sent_has_each_standard_module_that_an_agent_imports():
    sent = {name.partition(".")[0].partition("/")[0] for name in interpreter.standard_library()}
    imported = set()
    for folder in ("_isolation", "_net", "_verify/inside", "_verify/witness"):
        for path in (PACKAGE.parent / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import):
                    imported |= {alias.name.partition(".")[0] for alias in node.names}
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    imported.add(node.module.partition(".")[0])
    assert "ssl" in imported
    assert imported & sys.stdlib_module_names <= {*sent, *sys.builtin_module_names}
