"""Rewrites the measured parts of docs/benchmarks.md, its chart, and the file of all figures."""

from pathlib import Path

from . import ROOT, chart, report
from .rows import ROWS
from .scoring import Table

PAGE = ROOT / "docs/benchmarks.md"
FIGURES = ROOT / "benchmarks/figures.md"
_OPENING = """# Benchmark figures

Written by `make bench BENCH_ARGS=--write`. The manual has the [method](../docs/benchmarks.md)."""


def _filled(text: str, part: str, content: str) -> str:
    opening, closing = f"<!-- measured: {part} -->\n", "<!-- end -->\n"
    before, _, rest = text.partition(opening)
    if closing not in rest:
        raise ValueError(f"the page has no part between {opening.strip()} and {closing.strip()}")
    return f"{before}{opening}{content}\n{closing}{rest.partition(closing)[2]}"


def _is_in_summary(name: str, table: Table) -> bool:
    met, total = report.score({name: table})
    return ROWS[name].is_charted or met < total


def write(
    tables: dict[str, Table], hardware: str, page: Path = PAGE, figures: Path = FIGURES
) -> None:
    summary = {name: table for name, table in tables.items() if _is_in_summary(name, table)}
    text = _filled(page.read_text(encoding="utf-8"), "targets", report.targets(summary))
    page.write_text(_filled(text, "hardware", report.paragraph(hardware)), encoding="utf-8")

    charted = {ROWS[name].title: table for name, table in tables.items() if ROWS[name].is_charted}
    page.with_suffix(".svg").write_text(chart.draw(charted), encoding="utf-8")

    parts = [_OPENING, "## Targets", report.targets(tables), "## Figures"]
    parts += [f"### {ROWS[name].title}\n\n{report.figures(each)}" for name, each in tables.items()]
    figures.write_text("\n\n".join(parts) + "\n", encoding="utf-8")
