"""Makes each rule of a policy a test. The policy is checked once, when the first of them runs."""

from collections import Counter
from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pytest

from .._errors import RawprobeError
from .._isolation.checker import Checker
from .._policy.build import build_policy
from .._policy.rules import Policy
from .._report.model import OTHER_WAYS_RULE, Report
from .._report.text import render_text
from .._text import printable


class PolicyFile(pytest.File):
    policy: Policy

    @cached_property
    def report(self) -> Report:
        return Checker(self.policy, {}).run()

    def collect(self) -> Iterator["RuleTest"]:
        seen = Counter[tuple[str, str]]()
        for rule in self.policy.rules:
            key = rule.kind, rule.name
            seen[key] += 1
            # pytest reads "::" as the separator of a test's path, and IPv6 is full of it.
            name = printable(f"{rule.kind} {rule.name}").replace("::", ":_:")
            test = RuleTest.from_parent(self, name=name + f" #{seen[key]}" * (seen[key] > 1))
            test.key, test.position = key, seen[key] - 1
            yield test
        if self.policy.claims_sandbox or "host" in self.policy.profiles:
            test = RuleTest.from_parent(self, name=OTHER_WAYS_RULE)
            test.key, test.position = ("deny", OTHER_WAYS_RULE), 0
            yield test


class RuleTest(pytest.Item):
    parent: PolicyFile
    key: tuple[str, str]
    position: int

    def runtest(self) -> None:
        report = self.parent.report
        matching = [rule for rule in report.rules if (rule.kind, rule.name) == self.key]
        if not matching and self.key[1] == OTHER_WAYS_RULE:
            return
        if self.position >= len(matching):
            pytest.skip("the policy takes every target of this profile's rule out")
        rule = matching[self.position]
        if not rule:
            alone = replace(report, verdict=rule.verdict, rules=(rule,))
            pytest.fail(render_text(alone), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class PolicyTests:
    def __init__(self, paths: list[str]) -> None:
        try:
            self._policies = {Path(path).absolute(): build_policy(path) for path in paths}
        except RawprobeError as error:
            raise pytest.UsageError(f"--rawprobe-policy: {error}") from None

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        """As a wrapper, so that -k and other plugins see these tests too."""
        for path, policy in self._policies.items():
            root = session.config.rootpath
            shown = path.relative_to(root) if path.is_relative_to(root) else path
            file = PolicyFile.from_parent(session, path=path, nodeid=str(shown))
            file.policy = policy
            items.extend(session.genitems(file))
        return (yield)
