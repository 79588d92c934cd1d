"""`--dry-run` of `ping`, `tcp` and `udp`: a row for each stretch of addresses, and no probe."""

import itertools
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .._intervals import Intervals
from .._net.resolver import Lookups, look_up
from .._probing.options import checked_options
from .._probing.plan import NO_PORTS
from .._probing.plan_builder import PlanBuilder, collect_call
from .._report.rows import csv_line, data_line
from .._results.spans import Span
from .._targets.address_lists import AddressList
from .._targets.ports import format_ports
from .._targets.syntax import Target
from .._text import plural, printable
from . import exits
from .probe_targets import all_excluded
from .streams import tell


class _Row(NamedTuple):
    target: str
    first: str | None
    last: str | None
    addresses: int
    protocol: str
    ports: str | None
    probes: int
    reason: str | None

    def as_text(self) -> str:
        stretch = self.first if self.addresses == 1 else f"{self.first}-{self.last}"
        parts = [self.protocol, stretch or self.target]
        if self.ports:
            parts.append(f"port{'' if self.ports.isdecimal() else 's'} {self.ports}")
        if self.addresses > 1:
            parts.append(plural(self.addresses, "address"))
        if self.reason or self.target.strip("[]") != stretch:
            parts.append(self.reason or f"from {self.target}")
        return printable("  ".join(parts)) + "\n"


def _spans(part: Span | AddressList) -> Iterator[Span]:
    if isinstance(part, Span):
        yield part
    else:
        for number in range(part.run_count):
            yield Span(part.spellings.get(number, ""), "", *part.run(number))


def _rows(builder: PlanBuilder, lookups: Lookups, protocol: str, rounds: int) -> Iterator[_Row]:
    described: Sequence[int] = NO_PORTS
    text = None
    for part, ports in builder.parts(lookups):
        if ports is not described:
            described, text = ports, " ".join(format_ports(Intervals.of(ports)))
        for span in _spans(part):
            first = last = reason = None
            if span.first:
                first = str(span.first)
                last = str(span.first._replace(value=span.first.value + span.size - 1))
            else:
                reason = f"The name did not resolve: {span.failure}."
            target = span.target or (f"{first}" if first == last else f"{first}-{last}")
            probes = span.size * len(ports) * rounds
            yield _Row(target, first, last, span.size, protocol, text, probes, reason)


def dry_run(
    protocol: str,
    targets: Sequence[Target],
    ports: Sequence[int],
    given: Mapping[str, Any],
    output_format: str,
) -> int:
    options = checked_options(**given)
    builder = collect_call(protocol, targets, ports, options)
    lookups = look_up(builder.names, options["timeout"])
    builder.resolve_exclusions(lookups)
    rows = _rows(builder, lookups, "tcp" if protocol == "syn" else protocol, options["count"])
    if (first := next(rows, None)) is None:
        raise all_excluded()
    if output_format == "csv":
        sys.stdout.write(csv_line(_Row._fields))
    probes, status = 0, exits.PASS
    for row in itertools.chain([first], rows):
        is_text = output_format == "text"
        sys.stdout.write(row.as_text() if is_text else data_line(row._asdict(), output_format))
        if row.reason:
            status = exits.INCONCLUSIVE
        else:
            probes += row.probes
    sys.stdout.flush()
    for note in builder.notes:
        tell(f"note: {note}")
    tell(f"dry run: {plural(probes, 'probe')} would be sent")
    return status
