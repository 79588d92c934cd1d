"""Memory and time as a run grows."""

import os
import re
import signal
import statistics
import threading
import time
from pathlib import Path

from lab import Host

from ..rig import LONGEST_RUN, Rig, addresses
from ..samples import Contender, RunError, Sample, in_turn
from ..scoring import MB, RATE, SECONDS, Figure, Table, Target


def _peak(sample: Sample) -> int:
    assert sample.peak_bytes is not None
    return sample.peak_bytes


def _bytes_a_probe(large: Sample, small: Sample) -> float:
    return round((_peak(large) - _peak(small)) / (large.done - small.done))


def scale(rig: Rig) -> Table:
    near, hosts = rig.pair().near, rig.size(125_000, 2500)

    def sweep(rounds: int, most_runs: int | None) -> Contender:
        options = {"count": rounds, "interval": 0, "rate": None}
        run = rig.probing(near, hosts * rounds, "sweep", addresses(hosts), **options)
        return Contender(f"{hosts * rounds:,} probes", run, most_runs)

    contenders = [sweep(8, None), sweep(80, 1)]
    small, large = (contender.name for contender in contenders)
    results = in_turn(contenders, rig.rounds(2))

    def time_ratio(sample: Sample, _: Sample) -> float:
        """The machine drifts in so long a run, so the short one is made before it and after."""
        return sample.seconds / statistics.mean(s.seconds for s in results[small].whole.values())

    return Table(
        f"Rounds of echo requests to {hosts:,} addresses, with every result kept.",
        results,
        [RATE, SECONDS],
        [
            Target(f"{small}: peak MB", lambda a: _peak(a) / MB, small, at_most=64, form=".1f"),
            Target("Bytes a further probe", _bytes_a_probe, large, small, at_most=40, form=".0f"),
            Target(
                "Time for ten times the probes",
                time_ratio,
                large,
                small,
                at_most=11,
                form=".1f",
            ),
        ],
    )


def _peak_so_far(pid: int) -> int:
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def _watch(host: Host, argv: list[object], lines: int) -> Sample:
    """Reads so many lines, noting the peak memory after a fifth and at the end, and interrupts."""
    began, cpu_before = time.perf_counter(), sum(os.times()[2:4])
    process = host.popen(argv)
    deadline = threading.Timer(LONGEST_RUN, process.kill)
    deadline.start()
    try:
        answered = early_peak = seen = 0
        for seen, line in zip(range(1, lines + 1), process.stdout, strict=False):
            answered += line.startswith("answered")
            if seen == lines // 5:
                early_peak = _peak_so_far(process.pid)
        peak, seconds = _peak_so_far(process.pid), time.perf_counter() - began
        process.send_signal(signal.SIGINT)
        errors = process.communicate()[1]
    finally:
        deadline.cancel()
    if seen < lines:
        raise RunError(f"ended after {seen:,} lines: {' '.join(errors.splitlines()[-1:])}")
    cpu = sum(os.times()[2:4]) - cpu_before
    return Sample(answered, lines, seconds, cpu, peak, {"growth": (peak - early_peak) / MB})


def endless(rig: Rig) -> Table:
    near, lines = rig.pair().near, rig.size(400_000, 100_000)
    argv = [rig.command, "ping", addresses(1024), "--forever", "--interval", 0, "--rate", 50_000]
    name = "rawprobe ping --forever"
    growth = Figure("MB gained after the first fifth", lambda a: a.extras["growth"], ".2f")
    return Table(
        f"1,024 addresses at 50,000 a second, interrupted after {lines:,} lines.",
        in_turn([Contender(name, lambda: _watch(near, argv, lines))], rig.rounds(1)),
        [growth],
        [Target(growth.heading, growth.read, name, at_most=1)],
    )
