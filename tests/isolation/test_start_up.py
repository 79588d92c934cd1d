"""A command imports only what it needs. `check` runs at every start of a sandbox."""

import dataclasses
import importlib.util
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from lab import FAR4, FAR6

import rawprobe
from rawprobe._isolation.transports.direct import probes
from rawprobe._policy.client_files import IGNORE_FILES

LIST_MODULES = "import sys; print(*sys.modules, file=sys.stderr)"
SLOW = {"asyncio", "ssl", "xml.etree", "rich", "difflib", "ctypes", "subprocess"}
OTHER_COMMANDS = {
    f"rawprobe._{name}"
    for name in ("demo", "fleet", "monitor", "packet", "rawsocket", "verify", "wire", "witness")
}
OTHER_CHECKS = {
    f"rawprobe._{name}"
    for name in (
        *("trace", "policy.dialects", "results.results", "report.explanations"),
        *("isolation.dry_run", "isolation.baseline_file", "isolation.recheck"),
        *("isolation.transports.proxy", "isolation.transports.resolver", "net.streams"),
    )
}


def loaded(host, script):
    """Without `site`, whose .pth files may import anything."""
    path = {"PYTHONPATH": str(Path(rawprobe.__file__).parents[1]), IGNORE_FILES: "1"}
    done = host.run([sys.executable, "-S", "-c", f"{script}\n{LIST_MODULES}"], env=path)
    assert done.returncode == 0, done.stderr
    return set(done.stderr.splitlines()[-1].split())


@pytest.mark.parametrize(
    ("arguments", "unneeded"),
    [
        (["check", "--deny", FAR4, "--deny", f"[{FAR6}]:443"], {"tomllib", "json", *OTHER_CHECKS}),
        (["check", "POLICY", "--format", "json"], {"rawprobe._report.junit", *OTHER_CHECKS}),
        (["ping", "-c", "1", "127.0.0.1"], {"rawprobe._isolation", "tomllib"}),
    ],
    ids=["check", "check a policy", "ping"],
)
def test_a_command_imports_only_what_it_needs(arguments, unneeded, lab, write_policy):
    alone, policy = lab.host("alone"), write_policy(f'[[deny]]\ntargets = "{FAR4}"')
    arguments = [policy if word == "POLICY" else word for word in arguments]
    modules = loaded(alone, f"from rawprobe._cli.main import main; assert not main({arguments})")
    unneeded = unneeded | SLOW | OTHER_COMMANDS
    # A module that was renamed would be absent for the wrong reason.
    assert [name for name in unneeded if importlib.util.find_spec(name) is None] == []
    assert "rawprobe._native" in modules
    assert modules & unneeded == set()


def test_asyncio_probes_load_no_check(lab):
    modules = loaded(lab.host("alone"), "from rawprobe.aio import ping, sweep, tcp, udp")
    assert "rawprobe._probing.loop_hub" in modules
    assert modules & {"rawprobe._isolation", "rawprobe._trace", *OTHER_COMMANDS} == set()


@pytest.fixture
def report(lab):
    with lab.host("alone").entered():
        return rawprobe.check(deny=FAR4)


def test_the_library_still_gives_frozen_dataclasses(report):
    for record in (report, report.rules[0], report.rules[0].findings[0]):
        assert type(record) is getattr(rawprobe, type(record).__name__)
        assert dataclasses.asdict(record).keys() == record.to_dict().keys() - {"schema"}
        assert len({record, dataclasses.replace(record)}) == 1
        assert dataclasses.replace(record, verdict="fail") != record
        with pytest.raises(dataclasses.FrozenInstanceError):
            record.verdict = "fail"


def test_a_report_is_a_dataclass_in_a_process_that_only_unpickles_it(report):
    script = "import dataclasses, pickle, sys; dataclasses.asdict(pickle.load(sys.stdin.buffer))"
    assert (
        subprocess.run([sys.executable, "-c", script], input=pickle.dumps(report)).returncode == 0
    )


def test_a_check_reads_each_record_once(net, monkeypatch):
    reads, read = [], probes.read_record
    monkeypatch.setattr(
        probes, "read_record", lambda row, *rest: reads.append(row) or read(row, *rest)
    )
    with net.sandbox.entered():
        assert rawprobe.check(deny="198.18.0.8/30", timeout=0.3).verdict == "fail"
    assert len(reads) == len(set(reads)) >= 4 * 6
