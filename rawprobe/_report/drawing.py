"""What needs rich: the progress bar and the live view of a trace.

Text always goes in as `Text`, so that nothing in a name is read as markup.
"""

import os
from collections.abc import Iterator
from statistics import pstdev
from typing import TextIO

from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from .._results.path import Hop, Trace
from .._text import printable
from .trace_table import HEADINGS, cells, closing, milliseconds, remarks, title

_MARGIN = 3  # so that the terminal's echo of ^C does not wrap the line
_MIN_BAR, _LONGEST_BAR = 8, 40
_GAP = 2
_FIRST_TO_GO = ("best", "worst", "stdev", "sent", "last")


def open_console(stream: TextIO) -> Console:
    colours = None if os.environ.get("NO_COLOR") else "standard"
    return Console(file=stream, force_terminal=True, color_system=colours)  # type: ignore[arg-type]


def _plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style, no_wrap=True, overflow="crop")


def _bar(share: float, width: int, colour: str) -> ProgressBar:
    return ProgressBar(
        1, share, max(1, width), style="bright_black", complete_style=colour, finished_style=colour
    )


def progress_line(console: Console, share: float | None, parts: list[str]) -> str:
    """One row of the terminal. The last of the parts are left out where they do not fit."""
    width = console.width - _MARGIN
    while len(parts) > 1 and len(", ".join(parts)) + _MIN_BAR + 1 > width:
        parts = parts[:-1]
    text = ", ".join(parts)
    row = Table.grid(padding=(0, 1))
    if share is None:
        row.add_row(_plain(text))
    else:
        length = min(_LONGEST_BAR, max(_MIN_BAR, width // 4))
        row.add_row(_bar(share, min(length, width - len(text) - 1), "green"), _plain(text))
    with console.capture() as captured:
        console.print(row, width=max(1, width))
    return captured.get().partition("\n")[0]


def _loss_style(hop: Hop) -> str:
    return "" if not hop.loss else "yellow" if hop.loss < 0.5 else "red"


class PathView:
    """Laid out when drawn, so it follows the terminal's size. Narrow ones lose columns."""

    def __init__(self, trace: Trace, status: str) -> None:
        self._trace, self._status = trace, status

    def _columns(self, width: int) -> tuple[dict[str, list[str]], int]:
        """The cells under each heading, and the width that is left."""
        hops = self._trace.hops
        columns = {
            heading: list(column)
            for heading, column in zip(HEADINGS, zip(*map(cells, hops), strict=True), strict=True)
        }
        columns["stdev"] = [milliseconds(pstdev(hop.rtts)) if hop.rtts else "" for hop in hops]
        columns["last"] = [milliseconds(hop.rtts[-1]) if hop.rtts else "" for hop in hops]
        columns["address"] = [
            f"{address} +{len(hop.addresses) - 1}" if hop.addresses[1:] else address
            for address, hop in zip(columns["address"], hops, strict=True)
        ]

        def spare() -> int:
            return width - sum(max(map(len, [h, *each])) + _GAP for h, each in columns.items())

        for heading in _FIRST_TO_GO:
            if spare() < _MIN_BAR:
                del columns[heading]
        if (lacking := -spare() - _GAP) > 0:
            # The end of an address is what tells it from its neighbours.
            kept = max(len("address"), max(map(len, columns["address"])) - lacking)
            columns["address"] = [
                a if len(a) <= kept else ".." + a[2 - kept :] for a in columns["address"]
            ]
        return columns, spare()

    def _table(self, width: int) -> Table:
        trace = self._trace
        columns, spare = self._columns(width)
        extras = [printable("; ".join([*h.names.values(), *remarks(h, trace)])) for h in trace.hops]
        bar_width = min(spare, _LONGEST_BAR, max(_MIN_BAR, spare - _GAP - max(map(len, extras))))
        room = spare - bar_width - _GAP
        means = [sum(hop.rtts) / len(hop.rtts) if hop.rtts else 0.0 for hop in trace.hops]
        table = Table(box=None, padding=(0, _GAP // 2), pad_edge=False)
        for heading in columns:
            table.add_column(_plain(heading), justify="left" if heading == "address" else "right")
        if has_bars := bar_width >= _MIN_BAR // 2:
            table.add_column(_plain("latency"[:bar_width]), width=bar_width)
        if has_extras := room >= _MIN_BAR and any(extras):
            table.add_column(width=room)
        for number, hop in enumerate(trace.hops):
            row: list[RenderableType] = [
                _plain(column[number], _loss_style(hop) if heading == "loss" else "")
                for heading, column in columns.items()
            ]
            length = round(bar_width * means[number] / (max(means) or 1))
            row += [_bar(1, length, "cyan") if hop.rtts else Text()] * has_bars
            table.add_row(*row, *[_plain(extras[number])] * has_extras)
        return table

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        width = max(1, options.max_width - _MARGIN)
        parts = Group(
            Text(printable(title(self._trace)), "bold"),
            _plain(self._status),
            *([self._table(width)] if self._trace.hops else []),
            *(Text(printable(line)) for line in closing(self._trace)),
        )
        lines = console.render_lines(parts, options.update(width=width, height=None), pad=False)
        # A line that scrolls away cannot be erased, and rich ends with a new line.
        if len(lines) > (room := max(2, console.height - 1)):
            lines[room - 1 :] = [[Segment("...")]]
        for line in lines:
            yield from (*line, Segment.line())
