"""`--copy`, into sandboxes that have only python3, or not even that."""

import sys
from pathlib import Path

import pytest
from sandboxes.scene import FAIL, INCONCLUSIVE, PASS
from verify.rig import NO_RAW_SOCKETS, enter

from rawprobe._verify.launcher import copying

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
    assert "--copy, python3 is enough" in rig.quickly(launcher=launcher).reasons()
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


def test_nowhere_to_load_code_from(rig):
    verified = rig.quickly("--copy", launcher=[*jail(rig, *NO_PROC), *with_only(rig)])
    assert "nowhere to load code from" in verified.expect(INCONCLUSIVE, "untested").reasons()


def test_another_architecture(rig):
    verified = rig.quickly("--copy", launcher=["setarch", "linux32", *with_only(rig)])
    assert "its architecture is " in verified.expect(INCONCLUSIVE, "untested").reasons()


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ('import sys; sys.version_info, sys.version = (3, 9), "3.9.2"', "its python3 is 3.9.2"),
        ("import os; os.confstr = lambda name: None", "its C library is musl"),
        ('import sys; sys.modules["json"] = None', "lacks part of the standard library"),
    ],
)
def test_an_unsuitable_python(rig, script, cause):
    verified = rig.quickly("--copy", launcher=with_only(rig, script))
    assert cause in verified.expect(INCONCLUSIVE, "untested").reasons()


@pytest.mark.parametrize(
    ("launcher", "cause"),
    [
        (["env", "PATH=/nowhere"], "It must find python3"),
        (["sh", "-c", 'exec "$@" </dev/null', "sh"], "pass standard input on"),
    ],
)
def test_no_python_or_no_input(rig, launcher, cause):
    verified = rig.quickly("--copy", launcher=launcher)
    assert cause in verified.expect(INCONCLUSIVE, "untested").reasons()
