"""Results as Markdown, whose tables are padded so that they read in a terminal too."""

import statistics
import textwrap

from .samples import Sample, Series, Spread
from .scoring import MB, Figure, Table

_CPU = Figure("CPU s", lambda sample: sample.cpu, ".2f")
_PEAK = Figure("Peak MB", lambda sample: sample.peak_bytes and sample.peak_bytes / MB, ".1f")


def paragraph(text: str) -> str:
    return textwrap.fill(text, 100, break_on_hyphens=False)


def _grid(lines: list[list[str]]) -> str:
    lines = [[cell.replace("|", "\\|") for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _spread(samples: dict[int, Sample], figure: Figure) -> Spread | None:
    return Spread.of(value for value in map(figure.read, samples.values()) if value is not None)


def spread_of(series: Series, figure: Figure) -> Spread | None:
    return _spread(series.whole, figure)


def _cell(series: Series, figure: Figure, *, with_range: bool = True) -> str:
    """Where every run lost replies, their figures are shown struck out."""
    spread = _spread(series.whole or series.samples, figure)
    if spread is None:
        return ""
    text = spread.show(figure.form) if with_range else f"{spread.median:{figure.form}}"
    return text if series.whole else f"~~{text}~~"


def _received(series: Series) -> str:
    samples = series.samples.values()
    if series.failure:
        return f"**failed:** {series.failure}"
    if series.lossy_runs:
        worst = max(samples, key=lambda sample: abs(sample.expected - sample.done))
        return f"**{series.lossy_runs} lossy:** worst {worst.done:,} of {worst.expected:,}"
    expected = statistics.median_low(sample.expected for sample in samples)
    return f"all {expected:,}" if expected else ""


def figures(table: Table) -> str:
    costs = [
        cost for cost in (_CPU, _PEAK) if any(spread_of(s, cost) for s in table.results.values())
    ]
    headings = [figure.heading for figure in table.figures]
    lines = [["", *headings, "Runs", table.counted, *(cost.heading for cost in costs)]]
    for name, series in table.results.items():
        line = [name, *(_cell(series, figure) for figure in table.figures)]
        line += [str(len(series.samples)), _received(series)]
        line += [_cell(series, cost, with_range=False) for cost in costs]
        lines.append(line)
    return f"{paragraph(table.work)}\n\n{_grid(lines)}"


def targets(tables: dict[str, Table]) -> str:
    lines = [["Row", "Measure", "Target", "Measured", "Verdict"]]
    for name, table in tables.items():
        for target, (is_met, words, measured) in table.verdicts():
            lines.append(
                [
                    name,
                    target.label,
                    target.bound,
                    measured.show(target.form) if measured else "",
                    words if is_met else f"**{words}**",
                ]
            )
    return _grid(lines)


def score(tables: dict[str, Table]) -> tuple[int, int]:
    """How many targets were met, and how many there are."""
    every = (pair for table in tables.values() for pair in table.verdicts())
    met = [verdict.is_met for target, verdict in every if target.has_bound]
    return sum(met), len(met)
