"""The pytest plugin: the `isolation` fixture and `--rawprobe-policy`.

pytest loads this in every run, so it imports nothing more of rawprobe until one of them is used.
"""

# Older pytest releases lack the names in the annotations.
from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from ._pytest.fixture import Isolation

__all__: list[str] = []


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("rawprobe").addoption(
        "--rawprobe-policy",
        action="append",
        metavar="FILE",
        help="add a test for each rule of this network isolation policy; repeatable",
    )


def pytest_configure(config: pytest.Config) -> None:
    if paths := config.getoption("rawprobe_policy"):
        from ._pytest.rules import PolicyTests

        config.pluginmanager.register(PolicyTests(paths), "rawprobe-policy-tests")


@pytest.fixture(scope="session")
def isolation() -> Isolation:
    """Checks network isolation: `isolation.assert_isolated(deny=["192.0.2.1:443"])`.

    Anything but a pass fails the test and shows the evidence.
    """
    from ._pytest.fixture import Isolation

    return Isolation()
