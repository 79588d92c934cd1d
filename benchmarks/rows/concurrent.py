"""Many single calls at once, and a monitor."""

import dataclasses

from lab import Host

from ..rig import FIRST, Rig, addresses
from ..samples import Contender, Sample, in_turn
from ..scoring import EACH, MB, RATE, SECONDS, Figure, Table, Target, faster


def _single_calls(rig: Rig, near: Host, library: str, way: str, count: int) -> Contender:
    argv = rig.script("single_calls", library, way, FIRST + 1, count)
    run = rig.self_timed(near, ["env", *map("=".join, rig.with_peers.items()), *argv], count)
    return Contender(library, run)


def _peak_megabytes(sample: Sample) -> float:
    return (sample.peak_bytes or 0) / MB


def gather(rig: Rig) -> Table:
    near, count = rig.pair().near, rig.size(5000, 500)
    ours, more = "rawprobe", f"rawprobe, {10 * count:,} calls"
    bare = [rig.compiled("bare_icmp"), "ping", 1, FIRST + 1, count]
    contenders = [
        _single_calls(rig, near, "icmplib", "gather", count),
        _single_calls(rig, near, ours, "gather", count),
        _single_calls(rig, near, ours, "gather", 10 * count)._replace(name=more),
        _single_calls(rig, near, "gufo_ping", "gather", count),
        _single_calls(rig, near, "idle tasks", "gather", count),
        Contender("bare loop", rig.self_timed(near, bare, count)),
    ]
    longer = Target("Time for ten times the calls", lambda a, b: a.seconds / b.seconds, more, ours)
    return Table(
        f"{count:,} calls that each ping one address once, in one `asyncio.gather`. There are 1,024"
        " descriptors, but icmplib needs one a call and gets them. gufo_ping's calls share one"
        " `Ping`, and give only a round trip. Idle tasks send nothing and return at once, so with"
        " the bare loop they are the least that a task for each ping can cost.",
        in_turn(contenders, rig.rounds(7)),
        [RATE, EACH._replace(form=".1f")],
        [
            faster(ours, "icmplib", 3),
            faster(ours, "gufo_ping", 1.2),
            Target(f"{ours}: peak MB", _peak_megabytes, ours, at_most=40, form=".1f"),
            dataclasses.replace(longer, at_most=11, form=".1f"),
        ],
    )


def threads(rig: Rig) -> Table:
    near, count = rig.pair().near, rig.size(5000, 500)
    contenders = [
        _single_calls(rig, near, library, "threads", count) for library in ("rawprobe", "icmplib")
    ]
    return Table(
        f"{count:,} blocking calls that each ping one address once, on a pool of 64 threads.",
        in_turn(contenders, rig.rounds(7)),
        [RATE, SECONDS],
        [faster("rawprobe", "icmplib", 3)],
    )


def one_by_one(rig: Rig) -> Table:
    near, count = rig.pair().near, rig.size(20_000, 500)
    bare = rig.self_timed(near, [rig.compiled("bare_ping"), FIRST + 1, count], count)
    contenders = [
        _single_calls(rig, near, name, "serial", count) for name in ("rawprobe", "icmplib")
    ]
    slower = Target(
        "rawprobe's time ÷ bare loop's",
        lambda a, b: a.seconds / b.seconds,
        "rawprobe",
        "bare loop",
        at_most=5,
    )
    return Table(
        f"{count:,} blocking calls that each ping one address once, one after another.",
        in_turn([*contenders, Contender("bare loop", bare)], rig.rounds(7)),
        [RATE, SECONDS],
        [slower, faster("rawprobe", "icmplib")],
    )


def monitor(rig: Rig) -> Table:
    near, name, rounds = rig.pair().near, "aio.Monitor", rig.size(8, 4)
    count, interval = rig.size(50_000, 10_000), rig.size(5, 1)
    argv = rig.script("monitor", addresses(count), interval, rounds)
    limits = {
        Figure("Share of a core", lambda a: a.extras["core_share"], ".3f"): 0.25,
        Figure("MB gained after two rounds", lambda a: a.extras["growth"] / MB, ".2f"): 1,
        Figure("Longest turn of the loop, ms", lambda a: a.extras["longest_turn"] * 1e3, ".1f"): 20,
    }
    return Table(
        f"{count:,} targets, each pinged every {interval} s for {rounds} rounds, with every event"
        " read. A target counts if it had all its rounds and lost none. The loop's turns are timed"
        " from the start, in CPU time.",
        in_turn([Contender(name, rig.self_timed(near, argv, count))], rig.rounds(1)),
        list(limits),
        [
            Target(figure.heading, figure.read, name, at_most=most, form=figure.form)
            for figure, most in limits.items()
        ],
        "Targets",
    )
