"""Sweeps by a packet socket, against the bare loops on raw sockets."""

from ..rig import FIRST, NEAR, Rig, addresses
from ..samples import Contender, in_turn
from ..scoring import RATE, Table, faster
from . import peers

_OURS, _BARE = "rawprobe, link", "bare raw-socket loop"


def icmp(rig: Rig) -> Table:
    near, count = rig.pair().near, rig.size(1 << 17, 1 << 12)
    ours = rig.probing(near, count, "sweep", addresses(count), rate=None, link=True)
    bare = rig.self_timed(near, [rig.compiled("bare_icmp"), "raw", 1, FIRST, count], count)
    return Table(
        f"One echo request to each of {count:,} addresses.",
        in_turn([Contender(_OURS, ours), Contender(_BARE, bare)], rig.rounds(13)),
        [RATE],
        [faster(_OURS, _BARE, 1.15)],
    )


def syn(rig: Rig) -> Table:
    pair, count = rig.pair(), rig.size(65_535, 2047)
    targets, options = addresses(count, FIRST + 1), {"syn": True, "rate": None, "link": True}
    bare = [rig.compiled("bare_syn"), NEAR, FIRST + 1, count, 1]
    contenders = [
        Contender(_OURS, rig.probing(pair.near, count, "tcp", targets, 1, **options)),
        Contender(_BARE, rig.self_timed(pair.near, bare, count)),
        Contender("masscan", peers.masscan(rig, pair, count), 3),
    ]
    return Table(
        f"One closed port of {count:,} addresses. masscan is timed only from its first SYN's"
        " arrival to its last's, with the cost of the capture that stamps them.",
        in_turn(contenders, rig.rounds(13)),
        [RATE],
        [faster(_OURS, _BARE, 1.15), faster(_OURS, "masscan", 1)],
    )
