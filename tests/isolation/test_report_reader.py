"""JSON reports, honest or not, read back into Report objects."""

import copy
import json
import pickle
import random
from pathlib import Path

import pytest

from rawprobe._report.junit import render_junit
from rawprobe._report.reader import ReportError, report_from_dict, report_from_json
from rawprobe._report.text import render_text

STORED = Path(__file__).with_name("stored")


@pytest.fixture
def document():
    """A released report, with a released trace in its first finding."""
    report = json.loads((STORED / "report-1.json").read_text())
    trace = json.loads((STORED / "pickled-0.1.json").read_text())["trace"]
    trace["hops"][0]["mpls"] = [{"label": 16, "traffic_class": 0, "bottom": True, "ttl": 1}]
    report["rules"][0]["findings"][0]["traces"] = [trace]
    return report


def test_a_released_report_opens_as_its_pickle_does():
    stored = json.loads((STORED / "pickled-0.1.json").read_text())["report"]
    assert report_from_dict(stored) == pickle.loads((STORED / "report-0.1.pickle").read_bytes())


def test_reading_undoes_to_dict(document):
    document |= {"labels": {"a": "b"}, "gaps": [{"kind": "k", "what": "w", "remedy": "r"}]}
    report = report_from_dict(document | {"added later": 1})
    assert report.rules[0].findings[0].traces[0].hops[0].mpls[0].label == 16
    assert (report.labels, report.gaps[0].remedy) == ({"a": "b"}, "r")
    assert report_from_json(json.dumps(report.to_dict())) == report


@pytest.mark.parametrize("depth", ["report", "rules", "findings"])
def test_a_verdict_better_than_the_evidence_is_no_pass(document, depth):
    document["verdict"] = "pass"
    for rule in document["rules"] if depth != "report" else ():
        rule.update(verdict="pass", evidence="silent")
        for finding in rule["findings"] if depth == "findings" else ():
            finding["verdict"] = "pass"
    report = report_from_dict(document)
    assert report.verdict == "fail"
    assert [(rule.verdict, rule.evidence) for rule in report.rules] == [("fail", "reached")] * 2
    assert "better verdict" in report.warnings[-1]


def test_an_interrupted_report_is_no_pass(document):
    document["verdict"] = "pass"
    for rule in document["rules"]:
        for part in (rule, *rule["findings"]):
            part.update(verdict="pass", evidence="silent")
    assert report_from_dict(document).verdict == "pass"
    assert report_from_dict(document | {"interrupted": True}).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"schema": 2}, "a newer rawprobe"),
        ({"schema": True}, "schema must be 1"),
        ({"rules": []}, "the report has no rules"),
        ({"verdict": "PASS"}, "verdict must be one of pass, fail, inconclusive, not 'PASS'"),
        ({"rules": [{"name": "a"}]}, r"rules\[0\] has no 'kind'"),
        ({"labels": {"a\n": 1}}, r"labels.a\\n must be text, not 1"),
        ({"seconds": float("nan")}, "seconds must be a number"),
        ({"attempts": 10**5000}, "not a huge number"),
    ],
)
def test_an_error_names_the_place(document, change, message):
    with pytest.raises(ReportError, match=message):
        report_from_dict(document | change)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("PASS: nothing denied got out", "is text"),
        ("[" * 100_000, "nested too deeply"),
        ("9" * 100_000, "not JSON"),
        ((STORED / "baseline-1.json").read_text(), "not a report"),
    ],
    ids=["empty", "text", "deep", "number", "baseline"],
)
def test_what_is_no_report_is_refused(text, message):
    with pytest.raises(ReportError, match=message):
        report_from_json(text)


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def test_a_damaged_report_is_refused_or_can_be_shown(document):
    odd = [None, True, -1, 0, 70000, 2**200, 1.5, "", "9-1", "\x1b[2J\ud800", [], {}, [[]], [None]]
    odd += ["pass", "rejected", "timeout", "denied", json.loads("[" * 400 + "]" * 400)]
    chance, opened, errors = random.Random(1), 0, []
    for _ in range(1500):
        damaged = copy.deepcopy(document)
        for holder, key in chance.sample(list(places(damaged)), 2):
            holder[key] = chance.choice(odd)
        try:
            report = report_from_dict(damaged)
        except ReportError as error:
            errors.append(str(error))
            continue
        opened += 1
        assert report.verdict == "fail"
        for text in (render_text(report, True), render_junit(report), json.dumps(report.to_dict())):
            assert "\x1b" not in text.encode().decode()
    assert opened > 20
    assert all(map(str.isprintable, errors))
