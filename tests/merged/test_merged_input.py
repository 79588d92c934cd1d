"""The merged JSON stands for the reports that it was made from."""

import json
import shutil

import pytest
from merged.made_up import RELEASED, hostile_report, save, web

from rawprobe._fleet.rows import Row


@pytest.fixture
def days(tmp_path, run):
    """Two folders, and the merged JSON of the first."""
    unchecked = Row({"sandbox": "skipped"}).untested("No node").to_dict()
    for day, a, b, third in (("before", "pass", "fail", "gone"), ("now", "fail", "pass", "new")):
        reports = {"a": web(a, sandbox="a"), "b": web(b), third: web("pass", sandbox=third)}
        folder = save(tmp_path / day, hostile=hostile_report(), skipped=unchecked, **reports)
        shutil.copy(RELEASED, folder)
        (folder / "half.json").write_text("{")
    run(tmp_path / "before", "-o", tmp_path / "before.json")
    return tmp_path / "before", tmp_path / "now", tmp_path / "before.json"


@pytest.mark.parametrize("form", ["text", "json", "junit", "html"])
def test_it_gives_what_its_reports_give(run, days, form):
    before, now, merged = days
    assert run(f"--format={form}", merged) == run(f"--format={form}", before)
    since = (f"--format={form}", now, "--since")
    assert run(*since, merged) == run(*since, before)


def test_beside_its_reports_it_adds_nothing(merge, days):
    before, now, merged = days
    expected = merge(before), merge(now, "--since", before)
    shutil.copy(merged, before)
    assert (merge(before), merge(now, "--since", before)) == expected


def test_beside_other_reports_it_hides_no_leak(merge, run, tmp_path):
    folder = save(tmp_path / "all", a=web("pass", sandbox="a"))
    run(save(tmp_path / "eu", a=web("fail", sandbox="a")), "-o", folder / "eu.json")
    assert [row["verdict"] for row in merge(folder)["sandboxes"]] == ["fail", "pass"]


def test_a_sandbox_is_missing_for_one_day(merge, run, days, tmp_path):
    _, now, merged = days
    run(now, "--since", merged, "-o", second := tmp_path / "second.json")
    assert {row["name"]: row["status"] for row in merge(second)["sandboxes"]}["gone"] == "missing"
    assert merge(now, "--since", second)["missing"] == []


@pytest.mark.parametrize("lost", [None, {}, "x"])
def test_a_row_passes_only_by_its_report(merge, tmp_path, lost):
    document = merge(save(tmp_path / "one", a=web("pass")))
    document["sandboxes"][0]["report"] = lost
    (tmp_path / "merged.json").write_text(json.dumps(document))
    assert merge(tmp_path / "merged.json")["verdict"] == "inconclusive"


def test_two_clusters_with_the_same_workloads_are_told_apart(merge, run, tmp_path):
    for day, verdicts in (("before", ("pass", "pass")), ("now", ("pass", "fail"))):
        for cluster, verdict in zip(("eu", "us"), verdicts, strict=True):
            reports = save(tmp_path / cluster, a=web(verdict, sandbox="a"))
            run(reports, "-o", save(tmp_path / day) / f"{cluster}.json")
    document = merge(tmp_path / "now", "--since", tmp_path / "before")
    changes = [(each["change"], each["sandboxes"]) for each in document["changes"]]
    assert (changes, document["missing"]) == ([("opened", ["a (us.json/a.json)"])], [])
