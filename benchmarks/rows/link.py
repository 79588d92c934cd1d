"""Sweeps by a packet socket, against the bare loops on raw sockets."""

from ..rig import FIRST, NEAR, Pair, Rig, addresses
from ..samples import Contender, in_turn
from ..scoring import RATE, Table, faster
from . import peers

_OURS, _BARE = "rawprobe, link", "bare raw-socket loop"
_RINGS = {
    "none": "bare packet-socket loop",
    "send": "the same, with a ring to send",
    "receive": "the same, with a ring to receive",
}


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


def _syns(rig: Rig, pair: Pair, count: int, workers: int = 1) -> peers.Runner:
    options = {"syn": True, "rate": None, "link": True, "workers": workers}
    return rig.probing(pair.near, count, "tcp", addresses(count, FIRST + 1), 1, **options)


def syn(rig: Rig) -> Table:
    pair, count = rig.pair(), rig.size(65_535, 2047)

    def bare(name: str, program: str, *arguments: object) -> Contender:
        argv = [rig.compiled(program), NEAR, FIRST + 1, count, *arguments]
        return Contender(name, rig.self_timed(pair.near, argv, count))

    hop = peers.gateway_hardware(pair)
    at_link = [bare(name, "bare_link", hop, ring) for ring, name in _RINGS.items()]
    contenders = [Contender(_OURS, _syns(rig, pair, count)), bare(_BARE, "bare_syn", 1), *at_link]
    return Table(
        f"One closed port of {count:,} addresses. A packet socket's opening and closing are timed"
        " too, since they wait for the kernel.",
        in_turn(contenders, rig.rounds(13)),
        [RATE],
        [faster(_OURS, _BARE, 1.15), *(faster(name, _BARE) for name in _RINGS.values())],
    )


def masscan(rig: Rig) -> Table:
    pair, count, two = rig.pair(), rig.size(65_535, 2047), f"{_OURS}, 2 workers"
    contenders = [
        Contender(_OURS, peers.by_arrivals(pair, _syns(rig, pair, count))),
        Contender("masscan", peers.masscan(rig, pair, count)),
        Contender(two, peers.by_arrivals(pair, _syns(rig, pair, count, 2))),
    ]
    return Table(
        f"One closed port of {count:,} addresses, timed from the first SYN's arrival to the last's."
        " masscan sends on one thread and receives on another; a worker does both.",
        in_turn(contenders, rig.rounds(5)),
        [RATE._replace(heading="Probes a second")],
        [faster(_OURS, "masscan", 1), faster(two, "masscan", 1)],
        "Probes",
    )
