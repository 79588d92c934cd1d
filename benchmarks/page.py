"""Rewrites the measured parts of docs/benchmarks.md, and its chart."""

from pathlib import Path

from . import ROOT, chart, report
from .rows import ROWS
from .scoring import Table

PAGE = ROOT / "docs/benchmarks.md"


def _filled(text: str, part: str, content: str) -> str:
    opening, closing = f"<!-- measured: {part} -->\n", "<!-- end -->\n"
    before, _, rest = text.partition(opening)
    if closing not in rest:
        raise ValueError(f"the page has no part between {opening.strip()} and {closing.strip()}")
    return f"{before}{opening}{content}\n{closing}{rest.partition(closing)[2]}"


def write(tables: dict[str, Table], run: str, hardware: str, page: Path = PAGE) -> None:
    parts = {
        "targets": f"{report.paragraph(run)}\n\n{report.targets(tables, with_links=True)}",
        "figures": "\n\n".join(
            f"### {ROWS[name].title}\n\n{report.figures(table)}" for name, table in tables.items()
        ),
        "hardware": report.paragraph(hardware),
    }
    text = page.read_text(encoding="utf-8")
    for part, content in parts.items():
        text = _filled(text, part, content)
    page.write_text(text, encoding="utf-8")
    charted = {ROWS[name].title: table for name, table in tables.items() if ROWS[name].is_charted}
    page.with_suffix(".svg").write_text(chart.draw(charted), encoding="utf-8")
