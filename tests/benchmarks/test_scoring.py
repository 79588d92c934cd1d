"""What counts as a win, and how it is written down."""

import shutil
from xml.etree import ElementTree

import pytest

from benchmarks import chart, page, report
from benchmarks.samples import Contender, RunError, Sample, Series, in_turn
from benchmarks.scoring import RATE, Table, Target, faster

TWICE = faster("ours", "peer", 2)


def runs(*seconds, lost_in=()):
    samples = [Sample(1000 - (n in lost_in), 1000, each, each) for n, each in enumerate(seconds)]
    return Series(dict(enumerate(samples)))


def table(ours, peer):
    return Table("Some work.", {"ours": ours, "peer": peer}, [RATE], [TWICE])


@pytest.mark.parametrize(("peer", "is_met"), [(runs(2, 20, 5), True), (runs(1.9, 19, 50), False)])
def test_the_median_of_each_rounds_ratio_decides(peer, is_met):
    assert TWICE.judge({"ours": runs(1, 10, 5), "peer": peer}).is_met is is_met


@pytest.mark.parametrize(("seconds", "is_met"), [(1.5, True), (1.51, False)])
def test_an_upper_bound(seconds, is_met):
    target = Target("Seconds", lambda sample: sample.seconds, "ours", at_most=1.5)
    assert target.judge({"ours": runs(seconds)}).is_met is is_met


def test_one_lost_reply_forfeits_however_fast_the_runs():
    lossy = table(runs(1, 1, 1, lost_in=[1]), runs(99, 99, 99))
    assert report.score({"process": lossy}) == (0, 1)
    assert "missed: lost replies" in report.targets({"process": lossy})
    assert "**1 lossy:** worst 999 of 1,000" in report.figures(lossy)
    picture = chart.draw({"Title": lossy})
    assert "lost replies" in picture
    assert picture.count("<rect x=") == 1


def test_a_peers_lossy_run_is_no_win_for_either_side():
    some = table(runs(1, 1, 1), runs(99, 1, 99, lost_in=[0, 2]))
    assert TWICE.judge(some.results) == (False, "missed", (1, 1, 1))
    assert report.spread_of(some.results["peer"], RATE) == (1000, 1000, 1000)
    every = table(runs(1), runs(99, lost_in=[0]))
    assert TWICE.judge(every.results) == (False, "not measured: no whole run of peer", None)
    assert "~~10~~" in report.figures(every)


def test_contenders_take_turns_and_a_failure_stops_only_its_own():
    order = []

    def contender(name, most_runs=None):
        def run():
            order.append(name)
            if name == "x" and len(order) > 4:
                raise RunError("broke")
            return Sample(1, 1, 1, 1)

        return Contender(name, run, most_runs)

    results = in_turn([contender("a"), contender("b"), contender("s", 1), contender("x")], 3)
    assert "".join(order) == "absx" + "xba" + "ab"
    assert faster("x", "a", 0.1).judge(results).words == "missed: failed to run"


def test_writing_replaces_the_figures_and_keeps_the_prose(tmp_path):
    copy = shutil.copy(page.PAGE, tmp_path / "benchmarks.md")
    figures = tmp_path / "figures.md"
    page.write({"process": table(runs(1), runs(8))}, "An abacus.", copy, figures)
    page.write({"process": table(runs(1), runs(4))}, "A slide rule.", copy, figures)

    text = copy.read_text()
    assert all(words in text for words in ("A slide rule.", "4.00", "## Method"))
    assert not any(words in text for words in ("An abacus.", "8.00"))
    assert "### ICMP sweep, whole process" in figures.read_text()
    shapes = ElementTree.parse(tmp_path / "benchmarks.svg").iterfind("{*}rect[@x]")
    ours, peer = (float(shape.get("width")) for shape in shapes)
    assert ours == pytest.approx(4 * peer)
