"""Show which probes work here, why the others do not, and how to enable them.

Each is really tried, on loopback only. The exit status is 0 whatever is found.
"""

import argparse
import json
import os
import resource
import sys
import textwrap
from collections.abc import Iterator
from typing import Any

from ... import __version__
from ..._isolation.context import capabilities, namespace_id
from ..._wire import CHECKSUM_PATH
from .. import exits
from ..trials import Trial, run_trials

_SCHEMA = 1
_WORKS = {True: "yes", False: "no", None: "?"}
_UNKNOWN = "unknown: /proc cannot be read"
_FEW_DESCRIPTORS = 1024
_LABEL_WIDTH = 19


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format", choices=("text", "json"), default="text", help="how to print it (text)"
    )


def _facts() -> dict[str, Any]:
    soft, hard = (
        None if limit == resource.RLIM_INFINITY else limit
        for limit in resource.getrlimit(resource.RLIMIT_NOFILE)
    )
    return {
        "schema": _SCHEMA,
        "version": __version__,
        "python": sys.version.split()[0],
        "system": f"{os.uname().sysname} {os.uname().release}",
        "uid": os.geteuid(),
        "namespace": namespace_id(),
        "capabilities": capabilities(),
        "descriptor_limit": {"soft": soft, "hard": hard},
        "checksum_path": CHECKSUM_PATH,
    }


def _describe_limit(soft: int | None, hard: int | None) -> str:
    now, most = ("unlimited" if limit is None else f"{limit:,}" for limit in (soft, hard))
    text = now if soft == hard else f"{now}, which commands raise toward {most}"
    if hard is not None and hard < _FEW_DESCRIPTORS:
        return f"{text}; wide TCP runs will be slow until `ulimit -n` is higher"
    return text


def _fact_lines(facts: dict[str, Any]) -> Iterator[str]:
    yield f"rawprobe {facts['version']}, Python {facts['python']}, {facts['system']}"
    held, namespace = facts["capabilities"], facts["namespace"]
    linux_only = {"network namespace", "capabilities"}
    for label, value in {
        "network namespace": f"{namespace} (for `check --not-in`)" if namespace else _UNKNOWN,
        "user ID": str(facts["uid"]),
        "capabilities": _UNKNOWN if held is None else " ".join(held) or "none",
        "descriptor limit": _describe_limit(**facts["descriptor_limit"]),
        "checksum path": facts["checksum_path"],
    }.items():
        if sys.platform == "darwin" and label in linux_only:
            continue
        first, rest = label.ljust(_LABEL_WIDTH), " " * _LABEL_WIDTH
        yield textwrap.fill(value, 100, initial_indent=first, subsequent_indent=rest)


def _trial_lines(trials: list[Trial]) -> Iterator[str]:
    for trial, following in zip(trials, [*trials[1:], None], strict=True):
        name = f"{trial.name}, IPv{trial.family}" if trial.family else trial.name
        yield f"{name:<{_LABEL_WIDTH}}{_WORKS[trial.works]:<5}{trial.reason or ''}".rstrip()
        if trial.remedy and not (following and following.remedy == trial.remedy):
            indent = " " * (_LABEL_WIDTH + 5)
            yield textwrap.fill(trial.remedy, 100, initial_indent=indent, subsequent_indent=indent)


def run(args: argparse.Namespace) -> int:
    facts, trials = _facts(), list(run_trials())
    if args.format == "json":
        print(json.dumps({**facts, "trials": [trial._asdict() for trial in trials]}, indent=2))
    else:
        print(*_fact_lines(facts), "", *_trial_lines(trials), sep="\n")
    return exits.PASS
