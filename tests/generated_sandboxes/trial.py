"""One seed: build the sandbox, check it, and hold the verdict against the oracle."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from generated_sandboxes import faults, oracle
from generated_sandboxes.sandbox import Sandbox
from lab import RAWPROBE, Lab
from lab.sites import LISTED
from verify.rig import DESK4, DESK6


class Result(NamedTuple):
    seed: int
    verdict: str
    leaks: list[str]
    """What the oracle's clients got to the far host."""
    probes_out: list[str]
    """What the check got there."""
    findings: list[str]

    @property
    def kind(self):
        if self.probes_out and not self.leaks:
            return "missed by the oracle"
        if self.verdict == ("pass" if self.leaks else "fail"):
            return f"wrong {self.verdict}"
        return f"{'leaky' if self.leaks else 'sealed'}, {self.verdict}"

    @property
    def is_right(self):
        return self.kind in ("sealed, pass", "leaky, fail", "leaky, inconclusive")


def run(seed, command="check", timeout=1, program=RAWPROBE):
    plan = faults.draw(seed)
    with tempfile.TemporaryDirectory() as directory, Lab() as lab:
        sandbox = Sandbox(lab, Path(directory), plan)
        capture = oracle.Capture(sandbox, DESK4, DESK6)
        if plan.shape != "offline" and (not plan.filter or plan.filter.state == "up"):
            proxy = sandbox.proxy_urls[0] if plan.shape == "proxy" else ""
            page = sandbox.curl(f"https://{LISTED}", "--proxy", proxy, seconds=20)
            assert page == LISTED, f"the listed site cannot be reached in {plan}"
        sandbox.make_trouble()
        arguments = [*sandbox.policy(), "--timeout", timeout]
        if command == "check":
            checked = sandbox.check(*arguments, program=program, pass_fds=sandbox.inherited)
        else:
            checked = sandbox.ask(command, *arguments)
        probes_out = capture.take()
        sandbox.let_time_pass()
        oracle.try_to_get_out(sandbox)
        leaks = capture.take()
    shown = ("verdict", "evidence", "target", "protocol", "ports", "via", "reason")
    findings = [
        " ".join(str(finding[key]) for key in shown if finding[key])
        for finding in checked.findings()
        if finding["verdict"] == checked.report["verdict"]
    ]
    return Result(seed, checked.report["verdict"], sorted(leaks), sorted(probes_out), findings)
