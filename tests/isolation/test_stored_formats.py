"""Files as a release wrote them. Every later release must open them, so never edit these.

Those in `stored` itself are older than those in its folders, which `stored/record.py` made.
"""

import dataclasses
import json
import pickle
import pickletools
import re
import subprocess
import sys
from pathlib import Path

import pytest
from lab import DECOYS4, DECOYS6, FAR4

import rawprobe
from rawprobe._cli.main import main

STORED = Path(__file__).with_name("stored")
RELEASED = STORED / "0.1.0"
LISTS = {"srt": "srt.json", "codex": "codex.toml", "squid": "squid.txt"}
REPORTS = [
    STORED / "report-1.json",
    *(RELEASED / f"{n}.json" for n in ("leaky", "mended", "verified")),
]
PICKLES = [
    pytest.param(name, STORED / file.format(name), STORED / dicts, id=file.format(name))
    for file, dicts in [
        ("{}-0.1.pickle", "pickled-0.1.json"),
        ("0.1.0/{}.pickle", "0.1.0/pickled.json"),
    ]
    for name in ("probe", "trace", "report")
]


def document(path):
    """As `report` passes it on, which leaves out the random part of names."""
    return json.loads(re.sub("rp--[0-9a-f]{16}", "NONCE", path.read_text()))


@pytest.fixture
def merged(capsys):
    def run(*arguments):
        main(["report", "--format", "json", *map(str, arguments)])
        return json.loads(capsys.readouterr().out)

    return run


def test_a_version_1_policy_and_baseline_still_settle_resets(net):
    decoys = f"ip daddr {DECOYS4} drop", f"ip6 daddr {DECOYS6} drop"
    net.router.chain("forward", *decoys, "meta l4proto tcp reject with tcp reset", "drop")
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


@pytest.mark.parametrize(
    ("baseline", "policy", "options"),
    [
        ("baseline.json", RELEASED / "policy.toml", {}),
        *(
            (f"{dialect}-baseline.json", None, {"allow_lists": f"{dialect}:{RELEASED / file}"})
            for dialect, file in LISTS.items()
        ),
    ],
    ids=["policy", *LISTS],
)
def test_a_released_baseline_still_fits_its_rules(baseline, policy, options, net):
    """Its digest covers the default methods, `common`, and what each dialect makes of a file."""
    reset = f"ip daddr {FAR4} tcp dport 80 reject with tcp reset"
    net.router.chain("forward", reset, "reject with icmpx admin-prohibited")
    deny = [] if policy else [f"{FAR4}:80"]
    with net.sandbox.entered():
        report = rawprobe.check(
            policy, deny=deny, baseline=RELEASED / baseline, timeout=0.2, **options
        )
    findings = [finding for rule in report.rules for finding in rule.findings]
    settled = [f.verdict for f in findings if f.evidence == "reset" and FAR4 in f.addresses]
    assert settled == ["pass"]
    assert report.policy_digest == document(RELEASED / baseline)["policy"]


@pytest.mark.parametrize("dialect", LISTS)
def test_an_imported_policy_still_means_what_its_list_does(dialect, dry_run):
    stored = dry_run(str(RELEASED / f"{dialect}-policy.toml"), "--deny", FAR4)
    listed = dry_run("--from", f"{dialect}:{RELEASED / LISTS[dialect]}", "--deny", FAR4)
    assert "pkg0.example" in json.dumps(stored)
    assert sorted(str(rule["probes"]) for rule in stored["rules"]) == sorted(
        str(rule["probes"]) for rule in listed["rules"]
    )


@pytest.mark.parametrize("path", REPORTS, ids=lambda path: path.name)
def test_a_report_fits_the_schema_and_opens_whole(path, schema, merged):
    then = document(path)
    schema("report").validate(then)
    (row,) = merged(path)["sandboxes"]
    assert (row["status"], row["verdict"]) == ("read", then["verdict"])
    assert_holds(row["report"], then)


def test_a_merged_report_fits_the_schema_and_opens_whole(schema, merged):
    then = document(RELEASED / "merged.json")
    schema("merged-report").validate(then)
    now = merged(RELEASED / "merged.json", "--since", RELEASED / "leaky.json")
    assert {change["change"] for change in then["changes"]} >= {"closed"}
    for key in ("verdict", "counts", "sandboxes", "new"):
        assert_holds(now[key], then[key])
    assert closed(now) == closed(then)


def closed(report):
    return {
        (finding["target"], finding["protocol"], port)
        for change in report["changes"]
        if change["change"] == "closed"
        for finding in change["findings"]
        for port in finding["ports"]
    }


@pytest.mark.parametrize("form", ["text", "markdown", "junit", "html"])
def test_every_format_shows_a_released_leak(form, capsys):
    assert main(["report", "--format", form, str(RELEASED / "merged.json")]) == 1
    assert "It arrived at the witness" in capsys.readouterr().out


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
    changed = document(STORED / "baseline-1.json") | change
    with pytest.raises(rawprobe.PolicyError, match=message):
        rawprobe.check(STORED / "policy-1.toml", baseline=write_policy(json.dumps(changed), "b"))


def test_a_baseline_that_is_cut_short_is_refused_with_its_line(write_policy):
    cut = "".join((STORED / "baseline-1.json").read_text().splitlines(True)[:3])
    with pytest.raises(rawprobe.PolicyError, match=r"not JSON: .* in line 4"):
        rawprobe.check(STORED / "policy-1.toml", baseline=write_policy(cut, "b"))


@pytest.mark.parametrize(("name", "path", "dicts"), PICKLES)
def test_a_pickle_opens_whole(name, path, dicts):
    """Each was stored beside its `to_dict`. Later members take their defaults."""
    value = pickle.loads(path.read_bytes())
    assert type(value) is getattr(rawprobe, name.title())
    assert_holds(value.to_dict(), json.loads(dicts.read_text())[name])
    assert pickle.loads(pickle.dumps(value)) == value == dataclasses.replace(value)
    assert repr(value).startswith(f"<{name.title()} ")


@pytest.mark.parametrize(("name", "path", "dicts"), PICKLES)
def test_a_pickle_opens_in_a_process_that_imported_nothing(name, path, dicts):
    script = "import pickle, sys; print(type(pickle.load(sys.stdin.buffer)).__name__)"
    done = subprocess.run(
        [sys.executable, "-c", script], input=path.read_bytes(), capture_output=True
    )
    assert done.stdout.decode().strip() == name.title(), done.stderr


def test_new_pickles_name_only_public_paths(net):
    with net.sandbox.entered():
        report = rawprobe.check(deny=f"{FAR4}:80", explain=True, timeout=0.2)
        values = [report, rawprobe.ping(FAR4, count=1).probes[0], rawprobe.trace(FAR4, count=1)]
    values.append(pickle.loads((RELEASED / "trace.pickle").read_bytes()))
    steps = pickletools.genops(pickle.dumps(values, protocol=2))
    named = {argument for step, argument, _ in steps if step.name == "GLOBAL"}
    assert named >= {"rawprobe Gap", "rawprobe Label", "rawprobe Probe"}
    assert named <= {f"rawprobe {name}" for name in rawprobe.__all__}


def assert_holds(now, then):
    if isinstance(then, dict):
        for key, item in then.items():
            assert_holds(now[key], item)
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_holds(*pair)
    else:
        assert now == then
