"""Probes as lines of text, JSON or CSV, one batch at a time."""

import csv
import dataclasses
import io
import json
from collections.abc import Container, Iterable

from .._probing.addresses import with_port
from .._probing.outcome import Outcome
from .._probing.results import Host, Probe, Results
from .._text import plural, printable

COLUMNS = tuple(field.name for field in dataclasses.fields(Probe))
CSV_HEADER = ",".join(COLUMNS) + "\n"
_FORMULA_STARTS = ("=", "+", "-", "@")


def _milliseconds(seconds: float | None) -> str:
    return f"{(seconds or 0) * 1000:.3f} ms"


def _place(probe: Probe, is_named: bool) -> str:
    host = probe.target if is_named else probe.address
    place = host if probe.port is None else with_port(host, probe.port)
    return f"{place} ({probe.address})" if is_named and probe.address else place


def _text_line(probe: Probe, is_named: bool) -> str:
    parts = [f"{probe.outcome:<8}", _place(probe, is_named)]
    if probe.rtt is not None:
        parts.append(_milliseconds(probe.rtt))
    if probe.outcome is not Outcome.ANSWERED or probe.responder not in (None, probe.address):
        parts.append(probe.reason)
    elif probe.reply_ttl is not None:
        parts.append(f"ttl {probe.reply_ttl}")
    return printable("  ".join(parts))


def as_text(probes: Iterable[Probe], names: Container[str]) -> str:
    """`names` holds the targets that are host names, which are shown beside their addresses."""
    return "".join(f"{_text_line(probe, probe.target in names)}\n" for probe in probes)


def as_json_lines(probes: Iterable[Probe]) -> str:
    return "".join(f"{json.dumps(probe.to_dict())}\n" for probe in probes)


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.9f}"
    if not isinstance(value, str):
        return value
    text = printable(value)
    # A spreadsheet would run it as a formula.
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def as_csv(probes: Iterable[Probe]) -> str:
    rows = io.StringIO()
    csv.writer(rows, lineterminator="\n").writerows(
        [_cell(getattr(probe, column)) for column in COLUMNS] for probe in probes
    )
    return rows.getvalue()


def summary(results: Results) -> str:
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in results.counts().items())
    return f"{plural(len(results), 'probe')} in {results.stats.seconds:.2f} s: {counts}"


def round_trips(host: Host) -> str:
    times = {"min": host.min_rtt, "avg": host.avg_rtt, "max": host.max_rtt, "jitter": host.jitter}
    return "round trip: " + ", ".join(f"{name} {_milliseconds(t)}" for name, t in times.items())
