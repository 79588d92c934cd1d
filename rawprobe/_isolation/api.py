"""`check` and `assert_isolated`. They sit above the renderers, since a failure shows a report."""

from typing import Unpack

from .._errors import RawprobeError
from .._keywords import shows_keywords
from .._public import public
from .._report.model import Interrupted, Report
from .._report.text import render_text
from .checker import Checker
from .options import CheckOptions, Path, checked_check_options, policy_from


@public()
class IsolationError(RawprobeError, AssertionError):
    """The verdict was not a pass. The message is the text report, and `report` the whole of it."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        return render_text(self.report).rstrip("\n")


@shows_keywords(CheckOptions)
def check(policy: Path | None = None, **options: Unpack[CheckOptions]) -> Report:
    """Probes what a policy denies and allows. The report is true only on a pass.

    `policy` is the path of a TOML file. Rules given as keywords add to it.

    >>> report = check(deny=["198.18.0.9:443"], allow=["pkg.example:443"])
    >>> report.verdict, [rule.evidence for rule in report.rules]
    """
    checker = Checker(policy_from(policy, checked_check_options(options)), options)
    try:
        return checker.run()
    except Interrupted:
        # Python ends with SIGINT, as shells expect, only for this exact type.
        raise KeyboardInterrupt from None


@shows_keywords(CheckOptions)
def assert_isolated(policy: Path | None = None, **options: Unpack[CheckOptions]) -> Report:
    """As `check`, but raises IsolationError unless the verdict is a pass."""
    __tracebackhide__ = True
    report = check(policy, **options)
    if not report:
        raise IsolationError(report)
    return report
