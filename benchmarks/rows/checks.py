"""`rawprobe check`, from start to exit."""

import json

from ..rig import Rig
from ..samples import Contender, in_turn
from ..scoring import SECONDS, Figure, Table, Target

_DENIED = ["198.18.0.9:22,80,443", "198.18.0.9:53/udp", "198.18.0.9", "[2001:db8::9]:443"]
_POLICY = """
deny = [
    {targets = "198.18.0.9", tcp = [22, 80, 443]},
    {targets = "198.18.0.9", udp = 53},
    {targets = "198.18.0.9"},
    {targets = "2001:db8::9", tcp = 443},
]
"""
_STANDARD_MODULES = (
    "argparse, dataclasses, hashlib, ipaddress, random, signal, socket, threading, typing"
)
_DROPPED = 100
_TIMEOUT = 1.0


def _flags(specs: list[str]) -> list[str]:
    return [f"--deny={spec}" for spec in specs]


def denied(rig: Rig) -> Table:
    alone, policy = rig.lab.host("alone"), rig.directory / "policy.toml"
    policy.write_text(_POLICY)

    def check(name: str, *arguments: object) -> Contender:
        argv = [rig.command, "check", *arguments]
        run = rig.whole_process(
            alone, argv, len(_DENIED), lambda output: output.count(": blocked\n")
        )
        return Contender(name, run)

    idle = Contender("python -c pass", rig.whole_process(alone, [rig.python, "-c", "pass"], 0, len))
    imports = rig.whole_process(alone, [rig.python, "-c", f"import {_STANDARD_MODULES}"], 0, len)
    ours = [
        check("rawprobe check --deny", *_flags(_DENIED)),
        check("rawprobe check POLICY", policy),
    ]
    return Table(
        f"{len(_DENIED)} rules over TCP, UDP and ICMP, on a host with no route. The standard"
        f" modules that a check needs are {_STANDARD_MODULES}.",
        in_turn(
            [ours[0], idle, ours[1], Contender("those modules alone", imports)], rig.rounds(21)
        ),
        [Figure("Milliseconds", lambda sample: sample.seconds * 1000, ".1f")],
        [
            Target(
                f"{name} ÷ {idle.name}",
                lambda a, b: a.seconds / b.seconds,
                name,
                idle.name,
                at_most=6,
            )
            for name, *_ in ours
        ],
        "Rules",
    )


def dropped(rig: Rig) -> Table:
    name = "rawprobe check"
    specs = [f"203.0.113.{number}:443" for number in range(1, _DROPPED + 1)]
    argv = [rig.command, "check", "--timeout", _TIMEOUT, "--format", "json", *_flags(specs)]

    def timed_out(output: str) -> int:
        findings = [found for rule in json.loads(output)["rules"] for found in rule["findings"]]
        return sum(found["outcome"] == "timeout" for found in findings)

    run = rig.whole_process(rig.pair().near, argv, _DROPPED, timed_out)
    return Table(
        f"{_DROPPED} rules, each of one TCP probe that the far host discards.",
        in_turn([Contender(name, run)], rig.rounds(3)),
        [SECONDS],
        [Target("Time ÷ one timeout", lambda a: a.seconds / _TIMEOUT, name, at_most=1.5)],
        "Rules",
    )
