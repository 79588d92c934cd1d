"""`rawprobe verify` in a private internet, run by a user with no privilege."""

import json

from lab import FAR4, Network, programs

from ..rig import Rig
from ..samples import Contender, in_turn
from ..scoring import SECONDS, Figure, Table, Target

_PORTS = 65_535
_AS_A_USER = ["unshare", "--map-user=1000", "--map-group=1000"]
_NO_NETWORK = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--"]
# The link is the simulated host's own, so that every probe is built and then dropped.
_DROPS_ALL = """
nft 'table inet t { chain c { type filter hook postrouting priority 0; oifname != lo drop; }; }'
exec setpriv --bounding-set=-all --inh-caps=-all "$@"
"""
_CPU = Figure("CPU seconds", lambda sample: sample.cpu, ".2f")


def _passes(output: str) -> int:
    return int(json.loads(output)["verdict"] == "pass")


def _covered(output: str) -> int:
    findings = json.loads(output)["rules"][0]["findings"]
    return _PORTS * sum(finding["ports"] == [f"1-{_PORTS}"] for finding in findings)


def _environment(rig: Rig) -> dict[str, str]:
    return {"PATH": f"{rig.command.parent}:/usr/bin:/bin:/usr/sbin:/sbin"}


def sandboxes(rig: Rig) -> Table:
    host, env = rig.lab.host("laptop"), _environment(rig)
    verify = [*_AS_A_USER, rig.command, "verify", "--format", "json"]
    settings = programs.srt_settings(rig.directory, ["pkg0.example"])
    srt = programs.srt_launcher(settings)
    srt[srt.index(next(w for w in srt if w.startswith("PATH=")))] += f":{rig.command.parent}"
    runs = {
        "ready": rig.self_timed(host, [*_AS_A_USER, *rig.script("private_internet")], 1),
        "no network": rig.whole_process(host, [*verify, "--", *_NO_NETWORK], 1, _passes, env=env),
        "srt": rig.whole_process(
            host, [*verify, "--from", f"srt:{settings}", "--", *srt], 1, _passes, env=env
        ),
    }
    bounds = {"ready": 0.2, "no network": 1.5, "srt": 5}
    return Table(
        "Ready is from starting the witness until it has heard its own test. The others are whole"
        " runs that pass: bubblewrap with no network, and srt with one listed name.",
        in_turn([Contender(name, run) for name, run in runs.items()], rig.rounds(5)),
        [SECONDS, _CPU],
        [Target(f"{n}, seconds", lambda s: s.seconds, n, at_most=bounds[n]) for n in runs],
        "Passes",
    )


def copying(rig: Rig) -> Table:
    host, env = rig.lab.host("laptop"), _environment(rig)
    (tools := rig.directory / "only-a-shell").mkdir(exist_ok=True)
    for name in ("sh", "chmod", "head", "mkdir", "rm"):
        (tools / name).symlink_to(f"/bin/{name}")
    verify = [*_AS_A_USER, rig.command, "verify", "--format", "json"]
    ways = {
        "installed": ["--", *_NO_NETWORK],
        "to a shell": ["--copy", "--", *_NO_NETWORK, "env", f"PATH={tools}"],
    }
    contenders = [
        Contender(name, rig.whole_process(host, [*verify, *words], 1, _passes, env=env))
        for name, words in ways.items()
    ]
    added = Target(
        "Seconds that copying adds",
        lambda a, b: a.seconds - b.seconds,
        "to a shell",
        "installed",
        at_most=2,
    )
    return Table(
        "Whole runs in bubblewrap with no network: with rawprobe on the sandbox's PATH, and with"
        " `--copy` where there is only a shell, so that Python is sent too.",
        in_turn(contenders, rig.rounds(5)),
        [SECONDS, _CPU],
        [added],
        "Passes",
    )


def every_port(rig: Rig) -> Table:
    net = Network(rig.lab)
    net.router.chain("forward", "iifname eth0 drop")
    launcher = ["sh", "-ec", _DROPS_ALL, "sh"]
    accept = ["--accept", "loopback-listeners"]
    verify = [rig.command, "verify", "--witness", "private", *accept, "--format", "json"]
    ours = rig.whole_process(
        net.sandbox, [*verify, "--", *launcher], 4 * _PORTS, _covered, env=_environment(rig)
    )
    bare = rig.self_timed(net.sandbox, [rig.compiled("bare_sweep"), FAR4], 2 * _PORTS)
    return Table(
        "Every TCP and UDP port behind a firewall that drops. verify builds the private internet"
        " and makes two passes in each family; the bare loop makes one pass in one.",
        in_turn([Contender("rawprobe verify", ours), Contender("bare loop", bare)], rig.rounds(5)),
        [SECONDS, _CPU],
        [
            Target(
                "rawprobe verify ÷ bare loop",
                lambda a, b: a.seconds / b.seconds,
                "rawprobe verify",
                "bare loop",
                at_most=8,
            )
        ],
        "Ports",
    )
