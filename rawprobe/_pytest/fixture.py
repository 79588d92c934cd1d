"""The object behind the `isolation` fixture."""

from typing import Unpack

from .._isolation.report import Report
from .._report.api import CheckOptions, Path, assert_isolated, check


class Isolation:
    """Its methods take the arguments of `rawprobe.check`."""

    def check(self, policy: Path | None = None, **options: Unpack[CheckOptions]) -> Report:
        """Returns the report, whatever its verdict."""
        return check(policy, **options)

    def assert_isolated(
        self, policy: Path | None = None, **options: Unpack[CheckOptions]
    ) -> Report:
        """Fails the test, with the evidence, unless the verdict is a pass."""
        __tracebackhide__ = True
        return assert_isolated(policy, **options)

    __call__ = assert_isolated
