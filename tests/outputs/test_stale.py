"""No run leaves an older pass in `-o`'s place."""

import json
import signal
import sys

import pytest
from lab import FAR4
from sandboxes.scene import wait_until

DENY, BAD = ("--deny", f"{FAR4}:80"), ("--deny", f"{FAR4}:99999")


@pytest.fixture
def run(lab, tmp_path):
    alone = lab.host("alone")

    def run(*words):
        return alone.rawprobe(*words, cwd=tmp_path).returncode

    run.host = alone
    return run


@pytest.mark.parametrize(
    ("name", "passed", "withdrawn"),
    [
        ("r.txt", "PASS: ", "INCONCLUSIVE: "),
        ("r.md", "## PASS: ", "## INCONCLUSIVE: "),
        ("r.json", '"verdict": "pass"', '"verdict": "inconclusive"'),
        ("r.html", "<title>rawprobe: PASS", "<title>rawprobe: INCONCLUSIVE"),
        ("r.xml", FAR4, "was refused"),
        ("r.prom", 'verdict="pass"} 1', 'verdict="inconclusive"} 1'),
    ],
)
def test_a_refused_check_withdraws_it(run, tmp_path, name, passed, withdrawn):
    assert run("check", *DENY, "-o", name) == 0
    assert passed in (tmp_path / name).read_text()
    assert run("check", *BAD, "-o", name) == 2
    text = (tmp_path / name).read_text()
    assert (passed in text, withdrawn in text) == (False, True)


@pytest.mark.parametrize("words", [["check", "--no-such-flag"], ["verify", *BAD, "--", "true"]])
def test_report_then_does_not_pass(run, words):
    assert run("check", *DENY, "-o", "r.json") == run("report", "r.json") == 0
    assert run(words[0], "-o", "r.json", *words[1:]) == 2
    assert run("report", "r.json") == 3


def test_a_killed_check_leaves_none(run, tmp_path):
    file = tmp_path / "r.json"
    assert run("check", *DENY, "-o", file) == 0
    words = ["check", *DENY, "--watch", "60", "-o", file]
    process = run.host.popen([sys.executable, "-m", "rawprobe", *words])
    wait_until(lambda: json.loads(file.read_text())["verdict"] == "inconclusive")
    process.kill()
    assert (process.wait(20), run("report", file)) == (-signal.SIGKILL, 3)


def test_a_refused_merge_withdraws_the_merged_report(run):
    assert run("check", *DENY, "-o", "r.json") == run("report", "r.json", "-o", "m.json") == 0
    assert run("report", "r.json", "--since", "absent.json", "-o", "m.json") == 2
    assert (run("report", "m.json"), run("report", "r.json")) == (3, 0)


def test_a_refused_fleet_withdraws_the_passes_in_its_folder(run, tmp_path):
    (tmp_path / "out").mkdir()
    assert run("check", *DENY, "-o", "out/web.json") == run("report", "out") == 0
    assert run("fleet", *BAD, "-o", "out") == 2
    assert run("report", "out") == 3


def test_other_files_and_inputs_are_left_alone(run, tmp_path):
    (tmp_path / "notes.txt").write_text("ours\n")
    assert run("check", *BAD, "-o", "notes.txt") == 2
    assert (tmp_path / "notes.txt").read_text() == "ours\n"
    assert run("check", *DENY, "-o", "r.json") == run("check", "-o", "r.json", "--help") == 0
    assert run("report", "r.json", "-o", "r.json") == 2
    assert run("report", "r.json") == 0
