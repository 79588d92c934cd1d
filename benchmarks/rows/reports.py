"""`rawprobe report`, as the number of reports grows."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lab import Host

from ..rig import Rig
from ..samples import Contender, Sample, in_turn
from ..scoring import MB, SECONDS, Table, Target

_OPEN, _DROPPED = "198.18.0.9:9/udp", [f"203.0.113.{number}:22,443" for number in range(1, 6)]
_LEAKS_ONE_IN = 50
_ROW_MARKS = {"json": '{"name": "box', "html": '<th scope="row">'}


def _real_report(host: Host, *specs: str) -> dict[str, Any]:
    flags = [f"--deny={spec}" for spec in specs]
    return dict(json.loads(host.rawprobe("check", "--timeout=0.2", "--format=json", *flags).stdout))


def _fill(
    folder: Path, count: int, sealed: dict[str, Any], leaky: dict[str, Any], day: int
) -> None:
    """Each leak has an address of its own, so none is grouped with another."""
    folder.mkdir()
    for number in range(count):
        report = leaky if number % _LEAKS_ONE_IN == day else sealed
        text = json.dumps(report | {"labels": {"sandbox": f"box{number}"}}, indent=2)
        own = f"198.19.{number // 256}.{number % 256}"
        (folder / f"box{number}.json").write_text(re.sub(r"198\.18\.0\.9\b", own, text))


def _peak(sample: Sample) -> float:
    return (sample.peak_bytes or 0) / MB


def scale(rig: Rig) -> Table:
    near, fewer = rig.pair().near, rig.size(1000, 200)
    reports = _real_report(near, *_DROPPED), _real_report(near, _OPEN, *_DROPPED)

    def merging(count: int, form: str) -> Contender:
        folders = [rig.directory / f"reports-{count}-{day}" for day in (0, 1)]
        for day, folder in enumerate(folders):
            if not folder.exists():
                _fill(folder, count, *reports, day)
        argv = [rig.command, "report", folders[1], "--since", folders[0], "--format", form]
        run = rig.whole_process(
            near, argv, count, lambda output: output.count(_ROW_MARKS[form]), statuses=[1]
        )
        return Contender(f"{count:,} reports as {form.upper()}", run)

    pairs = [(merging(10 * fewer, form), merging(fewer, form)) for form in _ROW_MARKS]
    least = merging(2, "json")
    results = in_turn([least, *(each for pair in pairs for each in pair)], rig.rounds(3))

    def memory_ratio(large: Sample, small: Sample) -> float:
        """Without what the interpreter takes, which would hide the growth."""
        base = min(map(_peak, results[least.name].samples.values()), default=0.0)
        return (_peak(large) - base) / max(_peak(small) - base, 0.1)

    growths: dict[str, Callable[[Sample, Sample], float]] = {
        "time": lambda large, small: large.seconds / small.seconds,
        "added memory": memory_ratio,
    }
    return Table(
        f"Copies of a real report of {len(_DROPPED)} rules, with --since as many. One sandbox in"
        f" {_LEAKS_ONE_IN} has a new leak, and another has lost one.",
        results,
        [SECONDS],
        [
            Target(f"{large.name}: {what} ÷ a tenth's", growth, large.name, small.name, at_most=11)
            for large, small in pairs
            for what, growth in growths.items()
        ],
        "Sandboxes",
    )
