"""Runs the probes of `ping`, `tcp` or `udp`, printing them as they settle."""

import functools
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .._probing.calls import prepare
from .._probing.outcome import Outcome
from .._probing.results import Host, Results
from .._probing.targets import Target
from .._report import probes
from .._text import plural
from . import exits
from .interrupts import calling_on_interrupt
from .limits import more_descriptors
from .streams import tell

# Listing more would hold up the return from Ctrl-C.
_MOST_UNSENT_LISTED = 4096
_SETTLED = [outcome for outcome in Outcome if outcome is not Outcome.UNSENT]


def _renderer(output_format: str, targets: Sequence[Target]) -> Callable[[Results], Iterable[str]]:
    if output_format == "text":
        names = {target.text for target in targets if target.name}
        return functools.partial(probes.as_text, names=names)
    return probes.as_csv if output_format == "csv" else probes.as_json_lines


def _sum_up(results: Results, protocol: str, answered: int, asked: int) -> None:
    tell(probes.summary(results))
    if asked > 1:
        noun = "address" if protocol == "icmp" else "port"
        tell(f"{answered:,} of {plural(asked, noun)} answered")
    elif answered and len(results) > 1:
        tell(probes.round_trips(Host(results)))


def run_probes(
    protocol: str,
    targets: Sequence[Target],
    ports: Sequence[int],
    options: Mapping[str, Any],
    output_format: str,
    payload: bytes | None = None,
) -> int:
    render = _renderer(output_format, targets)

    def show(batch: Results) -> None:
        sys.stdout.writelines(render(batch))
        sys.stdout.flush()

    def show_settled(batch: Results) -> None:
        show(batch.where(*_SETTLED))

    with more_descriptors():
        run = prepare(protocol, targets, ports, {**options, "on_results": show_settled}, payload)
        with calling_on_interrupt(run.close) as interrupt:
            for note in run.results.notes:
                tell(f"note: {note}")
            if output_format == "csv":
                sys.stdout.write(probes.CSV_HEADER)
            results = run.wait()

    counts = results.counts()
    if counts[Outcome.UNSENT] > _MOST_UNSENT_LISTED:
        tell(f"note: {counts[Outcome.UNSENT]:,} unsent probes are not listed")
    elif counts[Outcome.UNSENT]:
        show(results.where(Outcome.UNSENT))
    answered = run.ledger.table.count_answered_slots()
    asked = len(ports) * sum(target.size for target in targets)
    _sum_up(results, protocol, answered, asked)
    if interrupt.happened:
        return exits.INTERRUPTED
    if answered == asked:
        return exits.PASS
    return exits.INCONCLUSIVE if counts[Outcome.ERROR] else exits.FAIL
