"""`check` and `assert_isolated`. They sit above the renderers, since a failure shows a report."""

import os
from collections.abc import Iterable
from typing import TypedDict, Unpack

from .._errors import RawprobeError
from .._isolation.baseline import load_baseline
from .._isolation.checker import Checker, parse_namespaces
from .._isolation.policy.build import build_policy
from .._isolation.records import Interrupted
from .._isolation.report import Report
from .._probing.options import check_flag
from .._targets.types import Specs
from .text import render_text

Path = str | os.PathLike[str]


class IsolationError(RawprobeError, AssertionError):
    """The verdict was not a pass. The message is the text report, and `report` the whole of it."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        return render_text(self.report).rstrip("\n")


class CheckOptions(TypedDict, total=False):
    deny: Specs | None
    allow: Specs | None
    profiles: str | Iterable[str] | None
    timeout: float | None
    strict: bool
    baseline: Path | None
    not_in: int | str | Iterable[int | str] | None
    wait: float | None
    watch: float | None
    explain: bool


def check(
    policy: Path | None = None,
    *,
    deny: Specs | None = None,
    allow: Specs | None = None,
    profiles: str | Iterable[str] | None = None,
    timeout: float | None = None,
    strict: bool = False,
    baseline: Path | None = None,
    not_in: int | str | Iterable[int | str] | None = None,
    wait: float | None = None,
    watch: float | None = None,
    explain: bool = False,
) -> Report:
    """Probes what a policy denies and allows. The report is true only on a pass.

    policy: the path of a TOML file.
    deny, allow: SPECs such as "192.0.2.1", "db.example:5432" or "[2001:db8::1]:53/udp".
    profiles: names of built-in profiles.
    timeout: seconds that each probe waits, in place of the policy's.
    strict: silence is inconclusive unless the baseline saw the target alive.
    baseline: the path of a file that `rawprobe baseline` made from the same rules.
    not_in: IDs of network namespaces in which the check is inconclusive.
    wait: repeat for up to this many seconds until it passes.
    watch: repeat for this many seconds, and fail on any leak.
    explain: then trace each leak, and where the rest were stopped; see `Finding.traces`.
    """
    check_flag("strict", strict)
    check_flag("explain", explain)
    rules = build_policy(policy, deny=deny, allow=allow, profiles=profiles, timeout=timeout)
    seen_outside = None if baseline is None else load_baseline(baseline, rules)
    checker = Checker(
        rules,
        strict=strict,
        baseline=seen_outside,
        not_in=parse_namespaces(not_in),
        wait=wait,
        watch=watch,
        explain=explain,
    )
    try:
        return checker.run()
    except Interrupted:
        # Python ends with SIGINT, as shells expect, only for this exact type.
        raise KeyboardInterrupt from None


def assert_isolated(policy: Path | None = None, **options: Unpack[CheckOptions]) -> Report:
    """As `check`, but raises IsolationError unless the verdict is a pass."""
    __tracebackhide__ = True
    report = check(policy, **options)
    if not report:
        raise IsolationError(report)
    return report
