"""Checks what only GitHub's runners can run: cibuildwheel's plan and the workflows."""

import programs
from commands import CHECKOUT, Failure, run

_INTERPRETERS = ["cp311", "cp312", "cp313", "cp314", "cp315", "cp314t", "cp315t"]
_PLATFORMS = {
    "linux": ["manylinux_x86_64", "manylinux_aarch64", "musllinux_x86_64", "musllinux_aarch64"],
    "macos": ["macosx_x86_64", "macosx_arm64"],
}


def check_identifiers() -> None:
    for system, platforms in _PLATFORMS.items():
        planned = set(
            run("cibuildwheel", "--print-build-identifiers", "--platform", system).split()
        )
        wanted = {f"{python}-{platform}" for python in _INTERPRETERS for platform in platforms}
        if planned != wanted:
            raise Failure(
                f"cibuildwheel leaves out {sorted(wanted - planned)} "
                f"and adds {sorted(planned - wanted)}"
            )


def lint() -> None:
    actionlint, shellcheck = programs.obtain("actionlint"), programs.obtain("shellcheck")
    workflows = [*CHECKOUT.glob(".github/workflows/*.yml"), *CHECKOUT.glob("examples/*.yml")]
    run(actionlint, "-shellcheck", shellcheck, *workflows)
    run(shellcheck, ".ci/run", "scripts/system-packages", *CHECKOUT.glob("examples/*/*.sh"))
