"""Files as a release wrote them. Every later release must open them, so never edit these."""

import dataclasses
import json
import pickle
from pathlib import Path

import pytest
from lab import FAR4

import rawprobe

STORED = Path(__file__).with_name("stored")


def test_a_version_1_policy_and_baseline_still_settle_resets(net):
    net.router.chain("forward", "meta l4proto tcp reject with tcp reset", "drop")
    with net.sandbox.entered():
        without = rawprobe.check(STORED / "policy-1.toml")
        report = rawprobe.check(
            STORED / "policy-1.toml", baseline=STORED / "baseline-1.json", strict=True
        )
    assert without.verdict == "inconclusive"
    assert [(rule.verdict, rule.evidence) for rule in report.rules] == [
        ("pass", "reset"),
        ("pass", "silent"),
    ]


def test_a_version_1_report_still_fits_the_schema(schema):
    schema("report").validate(json.loads((STORED / "report-1.json").read_text()))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"schema": 2}, "newer rawprobe"),
        ({"schema": None}, "not a baseline"),
        ({"schema": 0}, "'schema' is missing or wrong"),
        ({"policy": "0"}, "another policy"),
        ({"kind": "report"}, "not a baseline"),
        ({"alive": [FAR4]}, "not a baseline"),
    ],
)
def test_a_baseline_that_cannot_be_trusted_is_refused(change, message, write_policy):
    document = json.loads((STORED / "baseline-1.json").read_text()) | change
    with pytest.raises(rawprobe.PolicyError, match=message):
        rawprobe.check(STORED / "policy-1.toml", baseline=write_policy(json.dumps(document), "b"))


def test_a_baseline_that_is_cut_short_is_refused_with_its_line(write_policy):
    cut = "".join((STORED / "baseline-1.json").read_text().splitlines(True)[:3])
    with pytest.raises(rawprobe.PolicyError, match=r"not JSON: .* in line 4"):
        rawprobe.check(STORED / "policy-1.toml", baseline=write_policy(cut, "b"))


@pytest.mark.parametrize("name", ["probe", "trace", "report"])
def test_a_pickle_of_the_first_release_opens_whole(name):
    """Each was stored beside its `to_dict`. Later members take their defaults."""
    value = pickle.loads((STORED / f"{name}-0.1.pickle").read_bytes())
    assert type(value) is getattr(rawprobe, name.title())
    assert_holds(value.to_dict(), json.loads((STORED / "pickled-0.1.json").read_text())[name])
    assert pickle.loads(pickle.dumps(value)) == value == dataclasses.replace(value)
    assert repr(value).startswith(f"<{name.title()} ")


def assert_holds(now, then):
    if isinstance(then, dict):
        for key, item in then.items():
            assert_holds(now[key], item)
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_holds(*pair)
    else:
        assert now == then
