"""ICMP sweeps at full rate."""

from ..rig import FIRST, Rig, addresses
from ..samples import Contender, in_turn
from ..scoring import RATE, SECONDS, SYSTEM_CALLS, Table, faster
from . import peers


def sweep(rig: Rig, socket_type: str) -> Table:
    near, count = rig.pair(ping_sockets=socket_type == "ping").near, rig.size(1 << 17, 1 << 12)

    def bare(name: str, loops: int) -> Contender:
        argv = [rig.compiled("bare_icmp"), socket_type, loops, FIRST, count]
        return Contender(name, rig.self_timed(near, argv, count))

    def ours(name: str, workers: int) -> Contender:
        options = {"rate": None, "workers": workers, "socket_type": socket_type}
        return Contender(name, rig.probing(near, count, "sweep", addresses(count), **options))

    one, two = "rawprobe", "rawprobe, 2 workers"
    contenders = [ours(one, 1), bare("bare loop", 1), ours(two, 2), bare("2 bare loops", 2)]
    return Table(
        f"One echo request to each of {count:,} addresses.",
        in_turn(contenders, rig.rounds(13)),
        [RATE, SYSTEM_CALLS],
        [faster(one, "bare loop", 0.9), faster(two, "bare loop", 1.4)],
    )


def whole_process(rig: Rig) -> Table:
    pair, count = rig.pair(), rig.size(65_535, 2047)
    few = rig.size(1024, 64)

    def command(name: str, *flags: object) -> Contender:
        argv = [rig.command, "ping", addresses(count, FIRST + 1), "--rate", "none", *flags]
        run = rig.whole_process(
            pair.near, argv, count, lambda output: output.count("answered"), statuses=(0, 1)
        )
        return Contender(name, run)

    def library(name: str, most_runs: int | None = None, size: int = count) -> Contender:
        argv = rig.script("sweep_with", name, FIRST + 1, size)
        run = rig.whole_process(pair.near, argv, size, int, env=rig.with_peers)
        return Contender(name, run, most_runs)

    one, two, script = "rawprobe ping", "rawprobe ping --workers 2", "rawprobe.sweep"
    contenders = [
        command(one),
        Contender("fping", peers.fping(rig, pair, count)),
        command(two, "--workers", 2),
        Contender("zmap", peers.zmap(rig, pair, count, "-M", "icmp_echoscan"), 3),
        library("gufo_ping"),
        library("rawprobe")._replace(name=script),
        library("rawprobe_workers")._replace(name=f"{script}, 2 workers"),
        library("icmplib", 2),
        Contender("nmap -sn", peers.nmap_hosts(rig, pair, count), 2),
        library("scapy", 2, few),
    ]
    return Table(
        f"{count:,} addresses, from start to exit. The commands print a line for each reply, and"
        f" the libraries are given a list of strings. scapy gets only {few:,}.",
        in_turn(contenders, rig.rounds(5)),
        [RATE, SECONDS],
        [
            faster(one, "fping"),
            faster(two, "fping", 2),
            faster(script, "gufo_ping"),
            faster(f"{script}, 2 workers", "gufo_ping", 2),
            faster(script, "icmplib"),
        ],
    )
