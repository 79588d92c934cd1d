"""The merged report's page in real Chromium, with its script and without."""

import contextlib

import pytest
from lab.browser import Browser
from merged.made_up import finding, hostile_report, report, rule, save, web

from rawprobe._cli.main import main
from rawprobe._report.merged.as_html import MAX_COLUMNS

with_and_without_scripts = pytest.mark.parametrize("scripts", [True, False])


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with contextlib.closing(Browser(tmp_path_factory.mktemp("chromium"))) as browser:
        yield browser


def page_of(folder, *arguments):
    page = folder.with_suffix(".html")
    main(["report", str(folder), "-o", str(page), *map(str, arguments)])
    return page


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """500 sandboxes: box7 and box407 leak, as box7 did before, and box9 is unreadable."""
    folder = tmp_path_factory.mktemp("fleet")

    def day(name, leaking):
        for number in range(500):
            db = finding("fail" if number in leaking else "pass", "198.18.0.7", [5432])
            labels = {"sandbox": f"box{number}", "team": f"team{number // 100}"}
            document = report(rule("web", finding("pass")), rule("db", db), labels=labels)
            save(folder / name, **{f"box{number}": document})
        return folder / name

    today = save(day("today", (7, 407)), box9={})
    return page_of(today, "--since", day("before", (7,)))


@with_and_without_scripts
def test_leaks_are_first_and_their_evidence_is_a_click_away(browser, fleet, scripts):
    browser.open(fleet, scripts=scripts)
    assert browser.texts("h1") == ["FAIL Of 500 sandboxes, 2 leaking, 1 not proven, 497 passed"]
    assert browser.texts("h2")[0] == "Leaks"
    assert browser.texts("thead bdi") == ["db", "web"]
    assert browser.texts("tbody th")[:4] == ["box7", "box407", "box9", "box0"]
    assert browser.texts("tbody tr:first-child td") == ["✕ LEAK", "✕ LEAK", "✓ not reached"]
    assert browser.texts("aside") == []

    browser.click("tbody tr:nth-child(2) td a")
    (panel,) = browser.texts("aside")
    assert "tcp 5432 to 198.18.0.7\nThe target accepted the connection." in panel
    assert ("box407" in panel) == scripts
    browser.click("tbody tr:last-child th a")
    (panel,) = browser.texts("aside")
    assert ("box499" in panel, "team4" in panel) == (True, True)
    browser.click("aside:target .close")
    assert browser.texts("aside") == []
    assert browser.evaluate("scrollY") > 0


@with_and_without_scripts
def test_the_filter_by_verdict_needs_no_script(browser, fleet, scripts):
    browser.open(fleet, scripts=scripts)
    assert len(browser.texts("#filter")) == scripts
    for choice, names in {"leaking": ["box7", "box407"], "changed": ["box407", "box9"]}.items():
        browser.click(f"label[for=show-{choice}]")
        assert browser.texts("tbody th") == names
    browser.click("label[for=show-all]")
    assert len(browser.texts("tbody th")) == 500


def test_typing_filters_by_name_and_label(browser, fleet):
    browser.open(fleet)
    browser.click("#filter")
    browser.call("Input.insertText", text="TEAM=team4 box40")
    assert len(browser.texts("tbody th")) == 10
    browser.click("label[for=show-leaking]")
    assert browser.texts("tbody th, output") == ["1 shown", "box407"]


def test_users_text_stays_text_and_nothing_is_fetched(browser, tmp_path):
    before = save(tmp_path / "before", a=hostile_report("pass"))
    page = page_of(save(tmp_path / "today", a=hostile_report()), "--since", before)
    browser.open(page)
    browser.click("tbody td a")
    assert browser.texts("tbody th")[0].startswith("<script>alert(1)</script><img src=x>\"'&\\x1b")
    assert browser.evaluate("[document.scripts.length, document.images.length]") == [1, 0]
    fetched = [each["request"]["url"] for each in browser.heard("Network.requestWillBeSent")]
    assert fetched == [page.as_uri()]
    assert browser.heard("Log.entryAdded") == browser.heard("Runtime.exceptionThrown") == []


def test_one_sandbox_fits_a_telephone(browser, tmp_path):
    browser.open(page_of(save(tmp_path / "one", a=web("fail", sandbox="x" * 200))), width=380)
    assert browser.evaluate("document.documentElement.scrollWidth") <= 380
    assert browser.texts("tbody td") == ["✕ LEAK", "✕ LEAK"]


def test_rules_that_get_no_column_still_show_their_leaks(browser, tmp_path):
    own = {f"box{n}": report(rule(f"rule{n}", finding("fail"))) for n in range(40)}
    browser.open(page_of(save(tmp_path / "own", **own)))
    assert len(browser.texts("thead th")) == 2 + MAX_COLUMNS
    assert browser.texts("tbody td a") == ["✕ LEAK"] * 40
    browser.click("tbody tr:last-child td a")
    assert browser.texts("aside h3") == ["deny rule39"]
