"""`rawprobe report`: which files count, how rows are named and grouped, and the formats."""

import json
import os
import subprocess
from xml.etree import ElementTree

import pytest
from lab import RAWPROBE
from merged.made_up import RELEASED, finding, hostile_report, report, rule, save, web

from rawprobe._isolation.plan.near_misses import new_nonce
from rawprobe._report.model import NOT_RUN

FORMATS = ["text", "json", "junit", "html", "markdown"]


def rows(document, *members):
    return [tuple(row[member] for member in members) for row in document["sandboxes"]]


def test_leaks_come_first_and_like_findings_are_said_once(run, tmp_path):
    down = finding("fail", "198.18.0.7", evidence="unreachable", reason="No reply.")
    save(
        tmp_path,
        a=web("pass", sandbox="a", started="2026-01-31T09:30:00Z"),
        b=web("inconclusive", sandbox="b", started="2026-01-31T09:31:00Z"),
        c=report(rule("db", down, kind="allow"), sandbox="c"),
        d=web("fail", sandbox="box10"),
        e=report(rule("web", finding("fail"), finding("fail", "198.18.0.8")), sandbox="box9"),
    )
    done = run(tmp_path)
    assert done.status == 1
    assert done.out.splitlines() == [
        "FAIL: of 5 sandboxes, 2 leaking, 1 allowed but not working, 1 not proven, 1 passed",
        "",
        "FAIL  deny web: not blocked",
        "  in    2 sandboxes: box9, box10",
        "  LEAK  tcp 80 to 198.18.0.9: The target accepted the connection.",
        "FAIL  deny web: not blocked",
        "  in    box9",
        "  LEAK  tcp 80 to 198.18.0.8: The target accepted the connection.",
        "FAIL  allow db: does not work",
        "  in    c",
        "  DOWN  tcp 80 to 198.18.0.7: No reply.",
        "INCONCLUSIVE  deny web: not proven",
        "  in    b",
        "  ?     tcp 80 to 198.18.0.9: The connection was reset.",
        "",
        "PASS  a",
        "",
        "Checked 2026-01-31T09:30:00Z to 2026-01-31T09:31:00Z.",
    ]


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(("verdict", "status"), [("pass", 0), ("inconclusive", 3), ("fail", 1)])
def test_it_exits_with_the_worst_verdict(run, tmp_path, form, verdict, status):
    save(tmp_path, a=web("pass"), b=web(verdict), c=web("pass"))
    assert run(tmp_path, "--format", form).status == status


def test_a_row_is_named_by_label_else_hostname_else_file(merge, tmp_path):
    save(tmp_path, a=web("pass", sandbox="labelled", hostname="h"), b=web("pass", hostname="host"))
    save(tmp_path / "eu", c=web("pass"))
    assert rows(merge(tmp_path), "name") == [("eu/c.json",), ("host",), ("labelled",)]


def test_a_pass_does_not_hide_a_leak_of_the_same_name(merge, tmp_path):
    save(
        tmp_path,
        a=web("fail", hostname="h"),
        b=web("pass", hostname="h"),
        c=web("pass", hostname="h (b.json)"),
    )
    assert rows(merge(tmp_path), "name", "verdict") == [
        ("h (a.json)", "fail"),
        ("h (b.json)", "pass"),
        ("h (b.json) (2)", "pass"),
    ]


def test_made_up_names_and_addresses_of_a_name_do_not_part_a_group(merge, tmp_path):
    for number in range(3):
        name = f"pkg0.example.{new_nonce()}.example"
        leak = finding("fail", name, addresses=[f"198.18.1.{number}"], command=f"curl {name}")
        save(tmp_path, **{f"box{number}": report(rule("pkg0.example", leak, kind="only"))})
    (group,) = merge(tmp_path)["groups"]
    assert len(group["sandboxes"]) == 3
    assert group["findings"][0]["command"] == "curl pkg0.example.NONCE.example"


def test_a_released_report_opens(merge):
    document = merge(RELEASED)
    assert rows(document, "name", "verdict", "started") == [("report-1.json", "fail", None)]
    assert sum(len(group["findings"]) for group in document["groups"]) == 4


BROKEN = {
    "empty": (b"", "The report is empty"),
    "cut off": (json.dumps(web("pass")).encode()[:-9], "is cut off"),
    "two in one": (json.dumps(web("pass")).encode() * 2, "a file of its own"),
    "log": (b"Warning: x\n" + json.dumps(web("pass")).encode(), "is not JSON"),
    "no sandboxes": (b'{"schema": 1, "sandboxes": []}', "not as rawprobe writes"),
    "bad row": (b'{"schema": 1, "sandboxes": [{"name": 1}]}', "not as rawprobe writes"),
    "text": (b"PASS: nothing denied got out", "is text"),
    "another file": (b'{"verdict": "pass"}', "is not a report"),
    "no rules": (json.dumps(web("pass") | {"rules": []}).encode(), "has no rules"),
    "newer": (json.dumps(web("pass", schema=2)).encode(), "newer rawprobe"),
    "compressed": (b"\x1f\x8b\x08\x00", "is compressed"),
    "interrupted": (json.dumps(web("pass", interrupted=True)).encode(), "interrupted"),
    "unexplained": (json.dumps(web("pass") | {"verdict": "inconclusive"}).encode(), "says why"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_what_is_not_a_whole_report_is_never_a_pass(run, tmp_path, case):
    content, cause = BROKEN[case]
    (save(tmp_path, good=web("pass")) / "bad.json").write_bytes(content)
    for form in FORMATS:
        done = run(tmp_path, "--format", form)
        assert done.status == 3
        assert cause in done.out.replace("`", "")
        assert "bad.json" in done.out


def test_what_is_not_there_is_never_a_pass(merge, tmp_path):
    good = save(tmp_path / "good", a=web("pass"))
    (tmp_path / "empty").mkdir()
    (good / "link.json").symlink_to("nowhere")
    os.mkfifo(good / "pipe.json")
    assert rows(merge(good, tmp_path / "empty", tmp_path / "b.json"), "name", "status") == [
        ("b.json", "missing"),
        ("empty", "missing"),
        ("good/link.json", "missing"),
        ("good/pipe.json", "unreadable"),
        ("good/a.json", "read"),
    ]


def test_a_folder_that_cannot_be_listed_is_never_a_pass(lab, tmp_path):
    save(tmp_path, a=web("pass"))
    save(tmp_path / "locked", b=web("fail")).chmod(0)
    done = lab.host("reader").rawprobe("report", tmp_path, capabilities=False)
    (tmp_path / "locked").chmod(0o700)
    assert done.returncode == 3
    assert "Cannot list the folder: Permission denied.\n  in    locked" in done.stdout


def test_a_claimed_pass_over_a_leak_is_a_leak(merge, tmp_path):
    document = merge(save(tmp_path, a=web("fail") | {"verdict": "pass"}))
    assert document["verdict"] == "fail"
    assert "claimed a better verdict" in document["warnings"][0]["warning"]


def test_each_file_counts_once_and_other_files_not_at_all(merge, tmp_path):
    folder = save(tmp_path / "reports", a=web("pass"), **{".hidden": web("fail")})
    (folder / "B.JSON").write_bytes(json.dumps(web("pass")).encode("utf-16"))
    (folder / "notes.txt").write_text("no report")
    (folder / "loop").symlink_to(".")
    (folder / "linked").symlink_to(save(tmp_path / "elsewhere", c=web("pass")))
    names = rows(merge(folder, folder / "a.json", f"{folder}/./a.json"), "name")
    assert names == [("B.JSON",), ("a.json",), ("linked/c.json",)]


def test_checks_that_did_not_run_are_grouped_by_reason(run, tmp_path):
    reason = finding("inconclusive", "", (), addresses=[], protocol=None, reason="No image.")
    done = run(save(tmp_path, **{name: report(rule(NOT_RUN, reason)) for name in "ab"}))
    assert done.status == 3
    assert "INCONCLUSIVE  The check did not run. No image.\n  in    2 sandboxes: a.json" in done.out


def test_many_leaks_are_cut_short_unless_verbose(run, tmp_path):
    leaks = {f"box{n}": report(rule("r", finding("fail", f"198.18.1.{n}"))) for n in range(200)}
    short, full = run(save(tmp_path, **leaks)).out, run(tmp_path, "-v").out
    assert len(short.splitlines()) < 40
    assert "... and 190 more leaks; see --verbose." in short
    assert all(f"198.18.1.{number}:" in full for number in range(200))


def test_junit_has_a_suite_a_sandbox_and_true_totals(run, tmp_path):
    save(tmp_path, a=web("pass"), b=web("fail"), c=web("inconclusive"), d={})
    suites = ElementTree.fromstring(run(tmp_path, "--format=junit").out)
    for element in (suites, *suites):
        for total, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            assert int(element.get(total)) == len(element.findall(f".//{tag}"))
    assert [suites.get(total) for total in ("tests", "failures", "errors")] == ["4", "1", "2"]
    assert "tcp 80 to 198.18.0.9" in suites.find("testsuite[@name='b.json']//failure").text


@pytest.mark.parametrize("form", FORMATS)
def test_users_text_stays_text(run, tmp_path, form):
    today = save(tmp_path / "today", a=hostile_report(), **{"<i>\x1b\udcff": {}})
    before = save(tmp_path / "before", a=hostile_report("pass"))
    done = run(today, "--since", before, "--format", form)
    assert done.status == 1
    assert done.out.replace("\n", "").isprintable()
    assert "\nPASS é" not in done.out
    if form == "junit":
        assert ElementTree.fromstring(done.out)[0].get("name").startswith("<script>alert(1)")
    if form == "html":
        assert (done.out.count("<script"), done.out.count("<i>")) == (1, 0)


@pytest.mark.parametrize(
    ("name", "start"),
    [("all.json", "{"), ("all.xml", "<?xml"), ("all.html", "<!doctype"), ("all.txt", "PASS")],
)
def test_the_suffix_chooses_the_format_and_the_output_is_no_input(run, tmp_path, name, start):
    save(tmp_path, a=web("pass"))
    for _ in range(2):
        done = run(tmp_path, "-o", tmp_path / name)
        assert (done.status, done.out) == (0, "")
        assert done.err.startswith("PASS: of 1 sandbox, 1 passed. The report is in")
        assert (tmp_path / name).read_text().startswith(start)


def test_standard_input_is_not_read_twice(run):
    done = run("-", "--since", "-")
    assert (done.status, "only once" in done.err) == (2, True)


def test_it_overwrites_no_report(run, tmp_path):
    path = save(tmp_path, a=web("fail")) / "a.json"
    for given in (tmp_path, path):
        done = run(given, "-o", path)
        assert (done.status, "would overwrite the input" in done.err) == (2, True)
    assert json.loads(path.read_text())["rules"]


@pytest.mark.parametrize(("verdict", "status"), [("fail", 1), ("pass", 3)])
def test_a_full_disk_hides_no_leak_and_gives_no_pass(run, tmp_path, verdict, status):
    done = run(save(tmp_path, a=web(verdict)), "-o", "/dev/full")
    assert (done.status, "No space left" in done.err) == (status, True)


def test_a_report_may_come_on_standard_input():
    text = json.dumps(web("fail"))
    done = subprocess.run([*RAWPROBE, "report", "-"], input=text, text=True, capture_output=True)
    assert (done.returncode, "  in    standard input\n" in done.stdout) == (1, True)
