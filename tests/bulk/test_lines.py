"""Text, JSON lines and CSV, against a plain writer that goes through `Probe`, `json` and `csv`."""

import csv
import dataclasses
import io
import json
import random

import pytest
from bulk.record_tables import NAMES, plan_of, record, results_of, varied_results

from rawprobe import Outcome, Probe
from rawprobe._net.addresses import Address, with_port
from rawprobe._probing.plan import Plan
from rawprobe._report import probes
from rawprobe._results import record_table
from rawprobe._results.spans import Span
from rawprobe._text import printable


def plain_text(probe):
    is_named = probe.target in NAMES
    host = probe.target if is_named else probe.address
    place = host if probe.port is None else with_port(host, probe.port)
    parts = [
        f"{probe.outcome:<8}",
        place + (f" ({probe.address})" * (is_named and bool(probe.address))),
    ]
    if probe.rtt is not None:
        parts.append(f"{probe.rtt * 1000:.3f} ms")
    if probe.outcome != "answered" or probe.responder not in (None, probe.address):
        parts.append(probe.reason)
    elif probe.reply_ttl is not None:
        parts.append(f"ttl {probe.reply_ttl}")
    return printable("  ".join(parts)) + "\n"


def plain_csv(probe):
    def cell(value):
        if not isinstance(value, str):
            return f"{value:.9f}" if isinstance(value, float) else value
        text = printable(value)
        return f"'{text}" if text.lstrip().startswith(tuple("=+-@")) else text

    row = io.StringIO()
    members = probe.to_dict() | {"time": probe.time and repr(probe.time)}
    csv.writer(row, lineterminator="\n").writerow(map(cell, members.values()))
    return row.getvalue()


FORMATS = {
    "text": (lambda results: probes.as_text(results, NAMES), plain_text),
    "jsonl": (probes.as_json_lines, lambda probe: json.dumps(probe.to_dict()) + "\n"),
    "csv": (probes.as_csv, plain_csv),
}
each_format = pytest.mark.parametrize(("write", "plainly"), FORMATS.values(), ids=FORMATS)


def assert_same(write, plainly, results):
    assert "".join(write(results)).splitlines(keepends=True) == list(map(plainly, results))


@each_format
def test_every_view(write, plainly, view):
    assert_same(write, plainly, view)


@each_format
def test_more_kinds_of_record(write, plainly):
    for seed in range(1, 6):
        assert_same(write, plainly, varied_results(seed))


@each_format
def test_round_trips_are_spelled_and_rounded_as_python_does(write, plainly):
    chance = random.Random(1)
    times = [
        *(digit * 10**power + off for digit in (1, 9) for power in range(15) for off in (-1, 0, 1)),
        *range(500, 2_000_000, 1000),
        *(chance.randrange(10**power) for power in range(16) for _ in range(100)),
        *(chance.randrange(10**12) * 1000 + 500 for _ in range(300)),
        *(-1, 2**63 - 1),
    ]
    records = b"".join(record(Outcome.ANSWERED, time) for time in times)
    assert_same(write, plainly, results_of(plan_of("198.18.0.0", len(times)), records))


@each_format
def test_send_times_are_spelled_as_python_does(write, plainly):
    chance = random.Random(2)
    times = [
        *(chance.randrange(2**power) for power in range(1, 64) for _ in range(50)),
        *(1_800_000_000 * 10**9 + 10**power for power in range(10)),
        -1,
    ]
    records = b"".join(record(Outcome.ANSWERED, sent_at=time) for time in times)
    results = results_of(plan_of("198.18.0.0", rounds=len(times)), records)
    assert_same(write, plainly, results)
    assert [probe.time for probe in results[-9:-7]] == [1_800_000_000.0, 1_800_000_000.000001]
    assert [probe.round for probe in results] == list(range(len(times)))


@each_format
def test_python_runs_for_each_shape_of_row_and_pieces_stay_small(write, plainly, monkeypatch):
    explained = []
    monkeypatch.setattr(
        record_table, "explain", lambda row, *_: explained.append(row.outcome) or "So."
    )
    pair = record(Outcome.ANSWERED, 1234) + record(Outcome.TIMEOUT)
    pieces = list(write(results_of(plan_of("198.18.0.0", 100_000), pair * 50_000)))
    assert explained == ["answered", "timeout"]
    assert sum(piece.count("\n") for piece in pieces) == 100_000
    assert max(map(len, pieces)) < 1 << 20


def test_the_csv_header_names_the_members():
    assert probes.CSV_HEADER.strip().split(",") == [f.name for f in dataclasses.fields(Probe)]


@pytest.mark.parametrize("start", "=+-@")
def test_hostile_text_stays_plain(start):
    name = f'{start}1+1,"\x1b[2J\n'
    plan = Plan(1)
    plan.add(Span(name, "icmp", Address.from_text("192.0.2.1")))
    results = results_of(plan, record(Outcome.TIMEOUT))
    (row,) = csv.reader(probes.as_csv(results))
    assert row[0] == f"'{start}1+1,\"\\x1b[2J\\n"
    assert next(probes.as_text(results, {name})).removesuffix("\n").isprintable()
    assert json.loads(*probes.as_json_lines(results))["target"] == name
