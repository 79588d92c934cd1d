"""Rows of plain values as JSON lines or CSV, where there are too few to be worth writing in C."""

import json
from collections.abc import Iterable, Mapping

from .._text import printable

_FORMULA_STARTS = ("=", "+", "-", "@")


def csv_cell(value: object) -> str:
    text = "" if value is None else printable(str(value))
    # A spreadsheet would run it as a formula.
    if text.lstrip().startswith(_FORMULA_STARTS):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text else text


def _plain(value: object) -> object:
    if isinstance(value, list):
        return " ".join(map(str, value))
    if isinstance(value, bool):
        return json.dumps(value)
    return f"{value:.9f}" if isinstance(value, float) else value


def csv_line(values: Iterable[object]) -> str:
    return ",".join(csv_cell(_plain(value)) for value in values) + "\n"


def data_line(row: Mapping[str, object], output_format: str) -> str:
    return csv_line(row.values()) if output_format == "csv" else json.dumps(row) + "\n"
