"""The formats of a report, and how one is chosen. Writers are imported only when they are used."""

import argparse
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from .._report.model import Report
from .._report.outline import Outline, as_text
from .._report.text import outline_of

if TYPE_CHECKING:
    from .._report.merged.merge import MergedReport

_ENDINGS = {
    "text": (),
    "markdown": (".md", ".markdown"),
    "json": (".json",),
    "junit": (".xml",),
    "html": (".html", ".htm"),
    "prometheus": (".prom",),
}


def add_format_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--format", choices=_ENDINGS, help="default: by the ending of -o's file, or else text")
    add("-v", "--verbose", action="store_true", help="shorten nothing, and say where it ran")


def format_for(given: str | None, path: str | None) -> str:
    name = os.path.basename(path or "").lower()
    return given or next((form for form, ends in _ENDINGS.items() if name.endswith(ends)), "text")


def render_outline(outline: Outline, form: str, verbose: bool = False) -> Iterable[str]:
    if form == "text":
        return as_text(outline)
    from .._report.markdown import COMMENT_BYTES, SUMMARY_BYTES, as_markdown

    return as_markdown(outline, SUMMARY_BYTES if verbose else COMMENT_BYTES)


def render_merged(merged: "MergedReport", form: str, verbose: bool = False) -> Iterable[str]:
    from .._report.merged import as_html, as_json, as_junit, outline
    from .._report.prometheus import as_prometheus

    match form:
        case "json":
            return as_json.as_json(merged)
        case "junit":
            return as_junit.as_junit(merged)
        case "html":
            return as_html.as_html(merged)
        case "prometheus":
            return as_prometheus([({"sandbox": s.name}, s.report) for s in merged.sandboxes])
        case "markdown" if (report := merged.only_report()) is not None:
            return render_report(report, form, verbose)
    return render_outline(outline.merged_outline(merged, verbose), form, verbose)


def render_report(report: Report, form: str, verbose: bool = False) -> Iterable[str]:
    match form:
        case "json":
            import json

            return [json.dumps(report.to_dict(), indent=2), "\n"]
        case "junit":
            from .._report.junit import render_junit

            return [render_junit(report)]
        case "html" | "merged json":
            from .._report.merged.merge import MergedReport
            from .._report.merged.reader import sandbox_of

            return render_merged(MergedReport([sandbox_of(report)]), form.split()[-1])
        case "prometheus":
            from .._report.prometheus import as_prometheus

            return as_prometheus([(report.labels, report)])
    return render_outline(outline_of(report, verbose, fits_screen=form == "text"), form, verbose)
