"""Pace, timeouts and round-trip times."""

import dataclasses
import re
import statistics
from collections.abc import Callable

from ..capture import arrivals
from ..rig import FIRST, Pair, Rig, addresses
from ..samples import Contender, RunError, Sample, in_turn
from ..scoring import SECONDS, Figure, Table, Target

_TIMEOUT = 1.0
_MAX_CPU_PERCENT = 25


def _captured(pair: Pair, probes: int, run: Callable[[], Sample]) -> Callable[[], Sample]:
    """Adds `sending`: the seconds from the first probe's arrival to the last's."""

    def captured() -> Sample:
        with arrivals(pair.far, probes + 1) as times:
            sample = run()
        if len(times) != probes:
            raise RunError(f"{len(times):,} packets arrived for {probes:,} probes")
        return dataclasses.replace(sample, extras={**sample.extras, "sending": times[-1]})

    return captured


def silent(rig: Rig) -> Table:
    pair, count = rig.pair(), rig.size(100_000, 5000)
    pair.far.chain("prerouting", "meta l4proto icmp numgen inc mod 10 != 0 drop")
    run = rig.probing(
        pair.near, count // 10, "sweep", addresses(count), rate=None, timeout=_TIMEOUT
    )
    return Table(
        f"{count:,} addresses with a timeout of {_TIMEOUT:g} s. The far host drops nine requests in"
        " ten, and the tenth must be answered.",
        in_turn([Contender("rawprobe", _captured(pair, count, run))], rig.rounds(3)),
        [SECONDS, Figure("Seconds of sending", lambda a: a.extras["sending"], ".3f")],
        [
            Target(
                "Time ÷ (sending + one timeout)",
                lambda a: a.seconds / (a.extras["sending"] + _TIMEOUT),
                "rawprobe",
                at_most=1.05,
            ),
            # An engine that stalled on silent targets would hide it in its sending time.
            Target(
                "Sending ÷ CPU time of the call",
                lambda a: a.extras["sending"] / a.extras["call_cpu"],
                "rawprobe",
                at_most=1.25,
            ),
        ],
    )


def _arrival_rate(sample: Sample) -> float:
    return (sample.expected - 1) / sample.extras["sending"]


def _cpu_percent(sample: Sample) -> float:
    return 100 * sample.extras["call_cpu"] / sample.seconds


def rates(rig: Rig) -> Table:
    pair, seconds = rig.pair(), rig.size(2, 1)
    contenders, targets = [], []
    for rate in (10, 1000, 50_000):
        name, count = f"{rate:,} a second", rate * seconds + 1
        run = rig.probing(pair.near, count, "sweep", addresses(count), rate=rate)
        contenders.append(Contender(name, _captured(pair, count, run)))

        def error(sample: Sample, rate: int = rate) -> float:
            return 100 * abs(_arrival_rate(sample) / rate - 1)

        targets.append(Target(f"{name}: % off", error, name, at_most=2))
        if rate <= 1000:
            label = f"{name}: % of a core"
            targets.append(Target(label, _cpu_percent, name, at_most=_MAX_CPU_PERCENT, form=".1f"))
    return Table(
        f"Sweeps of {seconds} s, timed by their arrivals at the far host.",
        in_turn(contenders, rig.rounds(2)),
        [
            Figure("Arrivals a second", _arrival_rate, ",.2f"),
            Figure("% of a core", _cpu_percent, ".1f"),
        ],
        targets,
    )


def _microseconds(heading: str, extra: str) -> Figure:
    return Figure(heading, lambda sample: sample.extras[extra] * 1e6, ",.0f")


def round_trips(rig: Rig) -> Table:
    near, host = rig.pair().near, str(FIRST + 1)
    few, many, interval = rig.size(150, 30), rig.size(10_000, 1000), 0.01

    def iputils() -> Sample:
        output, seconds, cpu, peak_bytes = rig.finish(
            near, ["ping", "-n", "-c", few, "-i", interval, host], None, (0, 1)
        )
        rtts = sorted(float(found) / 1000 for found in re.findall(r"time=([\d.]+) ms", output))
        if not rtts:
            raise RunError("no reply")
        extras = {"median_rtt": statistics.median(rtts), "high_rtt": rtts[len(rtts) * 99 // 100]}
        return Sample(len(rtts), few, seconds, cpu, peak_bytes, extras)

    def ours(name: str, count: int, targets: str, /, **options: object) -> Contender:
        return Contender(name, rig.probing(near, count, "sweep", targets, rtts=True, **options))

    slow, rival = "rawprobe, 100 a second", "iputils ping, 100 a second"
    contenders = [
        Contender(rival, iputils),
        ours(slow, few, host, count=few, interval=interval),
        ours("rawprobe, 10,000 a second", many // 2, addresses(many // 2)),
        ours("rawprobe, full rate", many, addresses(many), rate=None),
    ]
    return Table(
        "Echo requests with 56 bytes of payload, on the same link.",
        in_turn(contenders, rig.rounds(3)),
        [
            _microseconds("Median, µs", "median_rtt"),
            _microseconds("99th percentile, µs", "high_rtt"),
        ],
        [
            Target(
                "µs between the medians at 100 a second",
                lambda a, b: abs(a.extras["median_rtt"] - b.extras["median_rtt"]) * 1e6,
                slow,
                rival,
                at_most=20,
                form=".1f",
            )
        ],
    )
