"""Takes an earlier run's report out of `-o`'s place, so that it cannot pass for this run's.

That is done first of all, since a run may be refused, hung up on or killed. A report that says so
takes its place: whoever reads a folder of reports would not notice that one is gone.
"""

import argparse
import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence

from .._errors import OptionError, PolicyError, RawprobeError, TargetError
from .output import Output, discard, is_special
from .parser import Parser

_WRITE_REPORTS = ("check", "verify", "map", "report", "fleet")
_UNFINISHED = "Its run was refused, was stopped, or is still going."
_VERDICT = "(PASS|FAIL|INCONCLUSIVE): "
# Only rawprobe's own reports are replaced, as a mistyped -o may name any file.
_STARTS = {
    "text": _VERDICT,
    "markdown": f"## {_VERDICT}",
    "json": r'\{\s*"schema": ?1,\s*"verdict": ?"\w+",\s*"rules"',
    "merged json": r'\{\s*"schema": ?1,\s*"verdict": ?"\w+",\s*"counts"',
    "junit": '<[?]xml .*\n<testsuites name="rawprobe"',
    "html": f"(?s)<!doctype html>.*<title>rawprobe: {_VERDICT}",
    "prometheus": "# HELP rawprobe_verdict ",
}


def _format_of(path: str) -> str | None:
    with contextlib.suppress(OSError):
        if not is_special(path):
            with open(path, encoding="ascii", errors="replace") as file:
                start = file.read(1024)
            return next((form for form, words in _STARTS.items() if re.match(words, start)), None)
    return None


def _withdraw(path: str, form: str, labels: Mapping[str, str]) -> None:
    from dataclasses import replace

    from .._report.placeholder import placeholder
    from .formats import render_report

    report = replace(placeholder(_UNFINISHED), labels=dict(labels))
    if form == "json":
        from .._report.merged.reader import Reader

        # By these it is still the same sandbox in a merged report.
        if (earlier := Reader().read(path, path)[0].report) is not None:
            report = replace(report, hostname=earlier.hostname, labels=earlier.labels)
    try:
        Output(path).write(render_report(report, form))
    except RawprobeError:
        discard(path)


def withdraw_passes(folder: str) -> dict[str, str]:
    """Of a folder with a report for each workload. Returns what each such file held."""
    from .._report.merged.files import is_report_name

    held = {}
    for name in filter(is_report_name, os.listdir(folder) if os.path.isdir(folder) else ()):
        if _format_of(path := os.path.join(folder, name)) == "json":
            with open(path, encoding="utf-8", errors="replace") as file:
                text = file.read()
            if re.match(r'[^,]*,\s*"verdict": ?"pass"', text):
                held[name] = text
                _withdraw(path, "json", {})
    return held


def _scan(words: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    """Reads only what matters here, since the other arguments may be wrong."""
    parser = Parser("rawprobe", None)
    parser.add_argument("-o", "--output", nargs="?")
    parser.add_argument("--label", action="append", nargs="?", const="", default=[])
    parser.add_argument("-v", action="store_true")
    try:
        return parser.parse_known_args([word for word in words if not word.startswith("-h")])
    except OptionError:
        return parser.parse_known_args([])


def _withdraw_file(command: str, args: argparse.Namespace, others: Sequence[str]) -> None:
    form = _format_of(args.output)
    named = (word.partition("=")[2] if word.startswith("--") else word for word in others)
    # To `report`, any one sandbox's JSON may be an input.
    is_input = (command, form) == ("report", "json")
    if form and not is_input and os.path.realpath(args.output) not in map(os.path.realpath, named):
        pairs = (label.partition("=") for label in args.label)
        _withdraw(args.output, form, {key: value for key, _, value in pairs if key})


@contextlib.contextmanager
def withdrawing(command: str, words: Sequence[str]) -> Iterator[None]:
    """Around a command, and before its arguments are read."""
    words = words[: words.index("--")] if "--" in words else words
    if command not in _WRITE_REPORTS or "-h" in words or "--help" in words:
        yield
        return
    args, others = _scan(words)
    if command != "fleet" and args.output not in (None, "-"):
        _withdraw_file(command, args, others)
    try:
        yield
    except (TargetError, OptionError, PolicyError):
        # Not before, as `--since` may read this folder. A fleet that starts does it itself.
        if command == "fleet" and args.output and "--dry-run" not in others:
            with contextlib.suppress(OSError):
                withdraw_passes(args.output)
        raise
