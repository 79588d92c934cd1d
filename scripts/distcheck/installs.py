"""Installs a wheel as a sandbox would, and uses it away from the source tree."""

import os
import shutil
from pathlib import Path

from commands import CHECKOUT, Failure, new_environment, pip_install, run

# Loopback is all there is, so the kernel counts a try at any other address as having no route.
_ON_LOOPBACK_ALONE = """
ip link set lo up
"$@"
if nstat --ignore --noupdate IpOutNoRoutes Ip6OutNoRoutes | grep NoRoutes; then
    echo 'Something tried an address beyond loopback.'
    exit 1
fi
"""
# Ping sockets start off, so the run as root uses raw sockets, and this one does not.
_WITHOUT_CAPABILITIES = """
echo '0 0' >/proc/sys/net/ipv4/ping_group_range
exec setpriv --bounding-set=-all --inh-caps=-all --no-new-privs "$@"
"""


def _offline(*command: str | Path, cwd: Path, **variables: str) -> str:
    namespaces = ["--net"] if os.geteuid() == 0 else ["--net", "--user", "--map-root-user"]
    script = ["sh", "-ec", _ON_LOOPBACK_ALONE, "offline"]
    return run("unshare", *namespaces, *script, *command, cwd=cwd, **variables)


def fetch_pytest(python: Path, folder: Path) -> Path:
    """One copy serves every interpreter, and leaves their environments with rawprobe alone."""
    constraints = CHECKOUT / "requirements-dev.txt"
    pip_install(python, "--no-compile", "--target", folder, "-c", constraints, "pytest")
    return folder


def _copy_to_a_shell(installed: Path, folder: Path) -> None:
    """`--copy` then sends this Python, and what that needs to start differs by its version."""
    (tools := folder / "tools").mkdir()
    for name in ("sh", "chmod", "head", "mkdir", "rm", "uname"):
        (tools / name).symlink_to(shutil.which(name) or name)
    sandbox = ["-m", "rawprobe._demo.sandbox", r"pkg0\.example$", "env", f"PATH={tools}"]
    verify = ["verify", "--witness", "private", "--only", "pkg0.example:443", "--copy", "--"]
    _offline(installed.with_name("rawprobe"), *verify, installed, *sandbox, cwd=folder)


def try_wheel(python: Path, wheel: Path, tree: Path, pytest: Path, folder: Path) -> str:
    """Returns pytest's counts."""
    installed = new_environment(python, folder / "venv")
    pip_install(installed, "--no-index", wheel)

    # Where it cannot build sandboxes, the demo settles for a leak on loopback and still exits 0.
    demo = _offline(installed.with_name("rawprobe"), "demo", cwd=folder)
    if "  PASS: " not in demo or "  FAIL: " not in demo:
        raise Failure(f"the demo did not both pass a sealed sandbox and catch a leak:\n{demo}")
    _copy_to_a_shell(installed, folder)

    tests: list[str | Path] = [
        installed,
        "-m",
        "pytest",
        "-q",
        shutil.copytree(tree / "tests/wheel", folder / "t"),
    ]
    summaries = []
    for name, script in ("as root", '"$@"'), ("with no capabilities", _WITHOUT_CAPABILITIES):
        output = _offline("sh", "-ec", script, "-", *tests, cwd=folder, PYTHONPATH=str(pytest))
        summary = output.splitlines()[-1]
        if "skipped" in summary:
            raise Failure(f"tests were skipped {name}:\n{output}")
        summaries.append(f"{summary.partition(' in ')[0]} {name}")
    return ", ".join(summaries)
