"""Replies a second as an SVG bar chart, with one scale for all its groups."""

from html import escape

from .report import spread_of
from .samples import Series
from .scoring import RATE, Table

_WIDTH, _BARS_FROM, _LONGEST, _LINE = 820, 210, 470, 22
_OURS, _BARE, _PEER = "#0b62c4", "#57606a", "#b4bcc5"


def _text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def _bar(name: str, series: Series, y: int, scale: float) -> list[str]:
    label = _text(_BARS_FROM - 10, y + 12, name, 'text-anchor="end"')
    spread = spread_of(series, RATE)
    warning = "failed" if series.failure else "lost replies" if series.lossy_runs else ""
    if spread is None or warning:
        return [label, _text(_BARS_FROM, y + 12, warning, 'fill="#cf222e"')]
    colour = _OURS if "rawprobe" in name else _BARE if "bare loop" in name else _PEER
    median, lowest, highest = (_BARS_FROM + value * scale for value in spread)
    length = max(median - _BARS_FROM, 1)
    return [
        label,
        f'<rect x="{_BARS_FROM}" y="{y}" width="{length:.1f}" height="16" fill="{colour}"/>',
        f'<path d="M{lowest:.1f} {y + 4}v8m0 -4H{highest:.1f}m0 -4v8" stroke="#000" fill="none"/>',
        _text(highest + 8, y + 12, f"{spread.median:,.0f}"),
    ]


def _median(series: Series) -> float:
    spread = spread_of(series, RATE)
    return spread.median if spread and not series.lossy_runs else 0


def draw(groups: dict[str, Table]) -> str:
    spreads = [
        spread_of(each, RATE) for table in groups.values() for each in table.results.values()
    ]
    scale = _LONGEST / max((spread.highest for spread in spreads if spread), default=1)
    title = "Replies a second: the median, with the lowest and highest run"
    shapes, y = [_text(16, 28, title, 'font-size="16" font-weight="bold"')], 36
    for heading, table in groups.items():
        shapes.append(_text(16, y + 24, heading, 'font-weight="bold"'))
        y += 34
        for name, series in sorted(table.results.items(), key=lambda item: -_median(item[1])):
            shapes += _bar(name, series, y, scale)
            y += _LINE
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{y + 12}"'
            f' viewBox="0 0 {_WIDTH} {y + 12}" font-family="DejaVu Sans, Verdana, sans-serif"'
            ' font-size="12" fill="#1f2328">',
            f"<title>{title}</title>",
            '<rect width="100%" height="100%" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )
