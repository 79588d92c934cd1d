"""A trace as a table of text. The live view draws the same cells."""

import json
from collections.abc import Iterable, Iterator, Sequence

from .._icmp_names import CODE_NAMES, TYPE_NAMES
from .._results.outcome import Outcome
from .._results.path import Hop, Trace
from .._text import printable

TRACE_SCHEMA = 1
SILENT = "*"
HEADINGS = ("hop", "address", "loss", "sent", "best", "avg", "worst")


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:.3f}"


def percent(share: float) -> str:
    """Neither a little loss nor a little success is rounded away."""
    return f"{min(max(share, 0.01), 0.99) if 0 < share < 1 else share:.0%}"


def title(trace: Trace) -> str:
    where = trace.target + (f" ({trace.address})" * (trace.address not in ("", trace.target)))
    return f"Trace to {where} by {trace.protocol}{f', port {trace.port}' if trace.port else ''}"


def cells(hop: Hop) -> list[str]:
    """Under HEADINGS."""
    times = [min(hop.rtts), sum(hop.rtts) / len(hop.rtts), max(hop.rtts)] if hop.rtts else []
    loss = percent(hop.loss) if hop.sent else ""
    shown = [*map(milliseconds, times)] or [""] * 3
    return [str(hop.ttl), hop.address or SILENT, loss, str(hop.sent), *shown]


def rejection(hop: Hop, trace: Trace) -> str:
    if hop.icmp_type is None or hop.icmp_code is None:
        return "rejected"
    key = (6 if ":" in trace.address else 4, hop.icmp_type, hop.icmp_code)
    name = CODE_NAMES.get(key) or TYPE_NAMES.get(key[:2], "rejected")
    return f"{name} (type {hop.icmp_type}, code {hop.icmp_code})"


def remarks(hop: Hop, trace: Trace) -> Iterator[str]:
    if hop.outcome is Outcome.REJECTED:
        yield rejection(hop, trace)
    elif hop.outcome is Outcome.CLOSED and trace.protocol == "tcp":
        yield "reset"
    elif hop.outcome in (Outcome.DENIED, Outcome.ERROR, Outcome.UNSENT):
        yield hop.reason
    if hop.mtu:
        yield f"next link's MTU {hop.mtu}"
    for label in hop.mpls:
        yield f"MPLS {label.label} (class {label.traffic_class}, TTL {label.ttl})"


def way(addresses: Iterable[str | None]) -> str:
    return " > ".join(address or SILENT for address in addresses)


def closing(trace: Trace) -> Iterator[str]:
    if len(trace.paths) > 1:
        yield from (f"Branch {n}: {way(path)}" for n, path in enumerate(trace.paths, 1))
    yield trace.reason
    if trace.reached and trace.loss:
        yield f"Loss from end to end: {percent(trace.loss)}."
    if trace.mtu:
        yield f"Path MTU: {'' if trace.reached else 'at most '}{trace.mtu} bytes."
    yield from (f"Note: {note}" for note in trace.notes)


def _rows(trace: Trace) -> Iterator[tuple[Sequence[str], str]]:
    yield HEADINGS, "(ms)"
    for hop in trace.hops:
        name = hop.names.get(hop.address or "", "")
        yield cells(hop), "; ".join(filter(None, [name, *remarks(hop, trace)]))
        for address in hop.addresses[1:]:
            yield ["", address, *[""] * len(HEADINGS[2:])], hop.names.get(address, "")


def as_table(trace: Trace) -> str:
    rows = list(_rows(trace)) if trace.hops else []
    widths = [max(map(len, column)) for column in zip(*(row for row, _ in rows), strict=True)]
    lines = [title(trace)]
    for row, remark in rows:
        padded = [cell.rjust(width) for cell, width in zip(row, widths, strict=True)]
        padded[1] = row[1].ljust(widths[1])
        lines.append("  ".join([*padded, remark]).rstrip())
    return "".join(f"{printable(line)}\n" for line in (*lines, *closing(trace)))


def as_json(trace: Trace, was_interrupted: bool) -> str:
    document = {"schema": TRACE_SCHEMA, **trace.to_dict(), "interrupted": was_interrupted}
    return json.dumps(document, indent=2) + "\n"


def as_line(trace: Trace) -> str:
    """Each hop with its mean round trip and its loss so far."""

    def brief(hop: Hop) -> str:
        _, address, loss, _, _, mean, _ = cells(hop)
        return f"{address} {mean} ms{f' {loss} loss' * bool(hop.loss)}" if mean else address

    return way(map(brief, trace.hops)) + ("" if trace.reached else f"  {trace.reason}")
