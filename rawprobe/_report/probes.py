"""Probes as lines of text, JSON or CSV, in pieces of a bounded size."""

from collections.abc import Container, Iterator
from json import dumps

from .._net.addresses import with_port
from .._results.lines import FIXED_SECONDS, MILLISECONDS, Fields, Layout, LineWriter, Mark
from .._results.outcome import Outcome
from .._results.results import Results
from .._text import printable
from .rows import csv_cell, csv_line

CSV_HEADER = (
    "target,address,protocol,port,outcome,rtt,responder,reply_ttl,icmp_type,icmp_code,errno,"
    "reason,time,round\n"
)
_LINES_AT_ONCE = 1024


def _pieces(results: Results, layout: Layout, names: Container[str] = ()) -> Iterator[str]:
    writer = LineWriter(results._records, layout, names)
    for start in range(0, len(results), _LINES_AT_ONCE):
        yield writer.write(results._indices[start : start + _LINES_AT_ONCE]).decode()


def _place(probe: Fields, is_named: bool) -> str:
    host: str = probe["target" if is_named else "address"]
    place = host if probe["port"] is None else with_port(host, probe["port"])
    return f"{place} ({probe['address']})" if is_named and probe["address"] else place


def _text_line(probe: Fields, is_named: bool) -> str:
    parts = [f"{probe['outcome']:<8}", _place(probe, is_named)]
    if probe["rtt"] is not None:
        parts.append(f"{probe['rtt']} ms")
    is_from_another = probe["responder"] not in (None, probe["address"])
    if probe["outcome"] is not Outcome.ANSWERED or is_from_another:
        parts.append(probe["reason"])
    elif probe["reply_ttl"] is not None:
        parts.append(f"ttl {probe['reply_ttl']}")
    return printable("  ".join(parts)) + "\n"


def as_text(results: Results, names: Container[str]) -> Iterator[str]:
    """`names` holds the targets that are host names, which are shown beside their addresses."""
    return _pieces(results, Layout(_text_line, printable, MILLISECONDS), names)


def as_json_lines(results: Results) -> Iterator[str]:
    def line(probe: Fields, _: bool) -> str:
        members = (
            f'"{name}": {v if isinstance(v, Mark) else dumps(v)}' for name, v in probe.items()
        )
        return f"{{{', '.join(members)}}}\n"

    return _pieces(results, Layout(line, lambda target: dumps(target)[1:-1]))


def as_csv(results: Results) -> Iterator[str]:
    return _pieces(
        results, Layout(lambda probe, _: csv_line(probe.values()), csv_cell, FIXED_SECONDS)
    )
