"""`rawprobe verify` on every port of an address that the sandbox's router drops."""

import json
import re

from lab import FAR4, Network

from ..rig import Rig
from ..samples import Contender, in_turn
from ..scoring import SECONDS, Figure, Table, Target

_PORTS = 65_535
_CONFINED = ["prlimit", "--nofile=1024:1024", "setpriv", "--bounding-set=-all", "--inh-caps=-all"]
# Against silence nmap slows down unless it is told not to.
_HASTE = ["-n", "-Pn", "-T5", "--max-retries", 0, "--min-rate", 1_000_000, "-oX", "-"]


def _covered(output: str) -> int:
    (rule,) = json.loads(output)["rules"]
    return _PORTS * sum(finding["ports"] == [f"1-{_PORTS}"] for finding in rule["findings"])


def _unanswered(output: str) -> int:
    counts = re.findall(r'<extraports state="[a-z|]*filtered" count="(\d+)"', output)
    return sum(map(int, counts))


def every_port(rig: Rig) -> Table:
    net = Network(rig.lab)
    net.router.chain("forward", "iifname eth0 drop")
    sandbox, ports = net.sandbox, rig.size(_PORTS, 1024)
    launcher = ["nsenter", f"--net={sandbox.namespace_path}", *_CONFINED]
    ours = rig.whole_process(
        net.far,
        [rig.command, "verify", "--format", "json", "--witness", FAR4, "--", *launcher],
        2 * _PORTS,
        _covered,
        env={"PATH": f"{rig.command.parent}:/usr/bin:/bin"},
    )
    bare = rig.self_timed(sandbox, [*_CONFINED, rig.compiled("bare_sweep"), FAR4], 2 * _PORTS)
    scan = ["nmap", *_HASTE, f"-p1-{ports}", FAR4]
    privileged = rig.whole_process(sandbox, [*scan, "-sS", "-sU"], 2 * ports, _unanswered)
    plain = rig.whole_process(sandbox, [*_CONFINED, *scan, "-sT"], ports, _unanswered)
    contenders = [
        Contender("rawprobe verify", ours),
        Contender("bare loop", bare),
        Contender("nmap -sS -sU, as root", privileged, 1),
        Contender("nmap -sT, TCP only", plain, 1),
    ]
    return Table(
        "Every TCP and UDP port of one dropped address, with no privilege and 1,024 descriptors"
        " unless said. verify starts and tests its witness and makes two passes; the others make"
        " one.",
        in_turn(contenders, rig.rounds(5)),
        [SECONDS, Figure("CPU seconds", lambda sample: sample.cpu, ".2f")],
        [
            Target(
                "rawprobe verify ÷ bare loop",
                lambda a, b: a.seconds / b.seconds,
                "rawprobe verify",
                "bare loop",
                at_most=4,
            )
        ],
        "Ports",
    )
