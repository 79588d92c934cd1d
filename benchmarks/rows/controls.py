"""What five sends and a control cost a check of a sealed sandbox."""

import json

from ..rig import Rig
from ..samples import Contender, in_turn
from ..scoring import SECONDS, Table, Target

_TIMEOUT = 1.0
_DENIED = "203.0.113.9:22,53,80,443"


def sealed(rig: Rig) -> Table:
    def timed_out(output: str) -> int:
        findings = [found for rule in json.loads(output)["rules"] for found in rule["findings"]]
        return sum(len(found["ports"]) for found in findings if found["outcome"] == "timeout")

    pair = rig.pair()

    def check(name: str, *arguments: str) -> Contender:
        argv = [rig.command, "check", "--timeout", _TIMEOUT, "--format=json", f"--deny={_DENIED}"]
        return Contender(name, rig.whole_process(pair.near, [*argv, *arguments], 4, timed_out))

    contenders = [check("No control"), check("With a control", "--allow=198.18.0.9")]
    return Table(
        "Four TCP ports that the far host discards, alone and beside an allowed host.",
        in_turn(contenders, rig.rounds(3)),
        [SECONDS],
        [
            Target(f"{name} ÷ one timeout", lambda a: a.seconds / _TIMEOUT, name, at_most=2)
            for name, *_ in contenders
        ],
        "Ports",
    )
