"""Builds the sdist and wheels into dist/, and checks them. See docs/contributing.md."""

import argparse
import os
import platform
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import automation
import cross
import installs
import packages
import programs
from commands import DIST, Failure

T = TypeVar("T")


class Steps:
    """Runs steps on every core, in the order given. An argument may be an earlier step."""

    def __init__(self, pool: ThreadPoolExecutor) -> None:
        self._pool = pool
        self.failures: list[str] = []

    def add(self, name: str, function: Callable[..., T], *arguments: object) -> Future[T]:
        return self._pool.submit(self._run, name, function, arguments)

    def _run(self, name: str, function: Callable[..., T], arguments: tuple[object, ...]) -> T:
        values = [each.result() if isinstance(each, Future) else each for each in arguments]
        start = time.monotonic()
        try:
            result = function(*values)
        except Exception as error:
            self.failures.append(name)
            print(f"FAILED  {name}: {error if isinstance(error, Failure) else repr(error)}")
            raise
        detail = f": {result}" if isinstance(result, str) else ""
        print(f"ok      {name} ({time.monotonic() - start:.0f} s){detail}", flush=True)
        return result


def _plan(steps: Steps, matrix: list[str] | None, work: Path) -> None:
    this_python, tree = Path(sys.executable), work / "tree"
    sdist = steps.add("sdist", packages.build_sdist, tree)
    pytest = steps.add("pytest", installs.fetch_pytest, this_python, work / "pytest")

    def build(name: str, python: Path | Future[Path]) -> Future[Path]:
        return steps.add(f"{name} wheel", packages.build_wheel, python, sdist, tree, work / name)

    def install(version: str, python: Path | Future[Path], wheel: Future[Path]) -> None:
        folder = work / f"installed-{version}"
        steps.add(f"use on {version}", installs.try_wheel, python, wheel, tree, pytest, folder)

    if matrix:
        pythons = {each: steps.add(f"find {each}", programs.python, each) for each in matrix}
        abi3 = build("abi3", this_python)
        wheels = {each: build(each, pythons[each]) for each in matrix if each.endswith("t")}
        for version, python in pythons.items():
            install(version, python, wheels.get(version, abi3))
        return

    steps.add("cibuildwheel's identifiers", automation.check_identifiers)
    steps.add("workflows and shell scripts", automation.lint)
    abi3 = build("abi3", this_python)
    for target in cross.TARGETS:
        steps.add(f"compile for {target}", cross.compile_for, target, sdist, tree, work / target)
    install(platform.python_version(), this_python, abi3)


def main() -> int:
    parser = argparse.ArgumentParser(prog="distcheck", description=__doc__)
    parser.add_argument(
        "--matrix",
        nargs="+",
        metavar="VERSION",
        help="only build, and use the wheels on these interpreters, such as 3.12 or 3.14t",
    )
    matrix = parser.parse_args().matrix
    shutil.rmtree(DIST, ignore_errors=True)
    with tempfile.TemporaryDirectory() as work, ThreadPoolExecutor(os.cpu_count()) as pool:
        steps = Steps(pool)
        _plan(steps, matrix, Path(work))
    if steps.failures:
        print(f"Failed: {', '.join(steps.failures)}. Steps that need those did not run.")
        return 1
    for made in sorted(DIST.iterdir()):
        print(f"dist/{made.name}: {made.stat().st_size:,} bytes")
    return 0


if __name__ == "__main__":
    sys.exit(main())
