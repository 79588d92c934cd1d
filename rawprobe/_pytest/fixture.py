"""The object behind the `isolation` fixture."""

from typing import Unpack

from .._isolation.api import assert_isolated, check
from .._isolation.options import CheckOptions, Path
from .._keywords import shows_keywords
from .._report.model import Report
from .._verify.api import verify


class Isolation:
    """Its methods take the arguments of `rawprobe.check` and `rawprobe.verify`."""

    @shows_keywords(CheckOptions)
    def check(self, policy: Path | None = None, **options: Unpack[CheckOptions]) -> Report:
        """Returns the report, whatever its verdict."""
        return check(policy, **options)

    @shows_keywords(CheckOptions)
    def assert_isolated(
        self, policy: Path | None = None, **options: Unpack[CheckOptions]
    ) -> Report:
        """Fails the test, with the evidence, unless the verdict is a pass."""
        __tracebackhide__ = True
        return assert_isolated(policy, **options)

    __call__ = assert_isolated
    verify = staticmethod(verify)
