"""SYN probes and connects. Every port is closed, so the far kernel answers and no server runs."""

from ..rig import FIRST, NEAR, Pair, Rig, addresses
from ..samples import Contender, in_turn
from ..scoring import RATE, SYSTEM_CALLS, Table, faster
from . import peers

_HOST = FIRST + 1


def _syn(rig: Rig, pair: Pair, hosts: int, ports: int, peer: Contender, work: str) -> Table:
    count, targets = hosts * ports, addresses(hosts, _HOST)
    ours = rig.probing(pair.near, count, "tcp", targets, f"1-{ports}", syn=True, rate=None)
    bare = rig.self_timed(pair.near, [rig.compiled("bare_syn"), NEAR, _HOST, hosts, ports], count)
    return Table(
        f"{work} {peer.name} is timed as a whole process.",
        in_turn([Contender("rawprobe", ours), Contender("bare loop", bare), peer], rig.rounds(13)),
        [RATE, SYSTEM_CALLS],
        [faster("rawprobe", "bare loop", 0.9)],
    )


def syn_to_hosts(rig: Rig) -> Table:
    pair, count = rig.pair(), rig.size(65_535, 2047)
    zmap = Contender("zmap", peers.zmap(rig, pair, count, "-p", 1), 2)
    return _syn(rig, pair, count, 1, zmap, f"One closed port of {count:,} addresses.")


def syn_to_ports(rig: Rig) -> Table:
    pair, count = rig.pair(), rig.size(65_535, 2047)
    nmap = Contender("nmap -sS", peers.nmap_ports(rig, pair, count, "-sS"), 3)
    return _syn(rig, pair, 1, count, nmap, f"{count:,} closed ports of one address.")


def connects(rig: Rig) -> Table:
    pair, count = rig.pair(), rig.size(25_000, 1024)
    near = pair.near
    bare = [rig.compiled("bare_connect"), _HOST, count]
    with_asyncio = rig.script("asyncio_connects", _HOST, count)
    contenders = [
        Contender("bare loop", rig.self_timed(near, bare, count)),
        Contender("rawprobe", rig.probing(near, count, "tcp", str(_HOST), f"1-{count}", rate=None)),
        Contender("asyncio", rig.self_timed(near, with_asyncio, count), 3),
        Contender("nmap -sT", peers.nmap_ports(rig, pair, count, "-sT"), 3),
    ]
    return Table(
        f"{count:,} closed ports of one address. nmap is timed as a whole process.",
        in_turn(contenders, rig.rounds(7)),
        [RATE, SYSTEM_CALLS],
        [faster("rawprobe", "bare loop", 0.9), faster("rawprobe", "asyncio")],
    )
