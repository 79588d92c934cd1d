"""Runs the probes of `ping`, `tcp` or `udp`, printing them as they settle."""

import argparse
import functools
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .._probing.calls import prepare
from .._probing.options import Options, checked_options
from .._report import probes
from .._report.tally import Tally
from .._results.outcome import Outcome
from .._results.results import Host, Results
from .._targets.syntax import Target
from .._text import plural
from . import exits
from .interrupts import calling_on_interrupt
from .limits import more_descriptors
from .progress import BAR_AFTER, Progress, State
from .streams import tell

# Listing more would hold up the return from Ctrl-C.
_MAX_UNSENT_LISTED = 4096
_USUAL_TOP_RATE = 50_000
SETTLED = [outcome for outcome in Outcome if outcome is not Outcome.UNSENT]


def _renderer(output_format: str, targets: Sequence[Target]) -> Callable[[Results], Iterable[str]]:
    if output_format == "text":
        names = {target.text for target in targets if target.name}
        return functools.partial(probes.as_text, names=names)
    return probes.as_csv if output_format == "csv" else probes.as_json_lines


class Listing:
    """What the command prints, and the exit status that follows from it."""

    def __init__(self, output_format: str, targets: Sequence[Target], tally: Tally) -> None:
        self._render = _renderer(output_format, targets)
        self._header = probes.CSV_HEADER if output_format == "csv" else ""
        self._tally = tally

    def begin(self, notes: Iterable[str]) -> None:
        for note in notes:
            tell(f"note: {note}")
        sys.stdout.write(self._header)

    def show(self, batch: Results) -> None:
        sys.stdout.writelines(self._render(batch))
        sys.stdout.flush()

    def add_settled(self, batch: Results) -> None:
        settled = batch.where(*SETTLED)
        self._tally.add(settled)
        self.show(settled)

    def sum_up(self, seconds: float, noun: str) -> None:
        tally = self._tally
        tell(tally.summary(seconds))
        if tally.slots > 1:
            tell(f"{tally.answered_slots:,} of {plural(tally.slots, noun)} answered")

    def status(self, was_interrupted: bool) -> int:
        if was_interrupted:
            return exits.INTERRUPTED
        if self._tally.answered_slots == self._tally.slots:
            return exits.PASS
        return exits.INCONCLUSIVE if self._tally.counts[Outcome.ERROR] else exits.FAIL


def _longest_seconds(slots: int, options: Options) -> float:
    sending = slots * options["count"] / min(options["rate"] or _USUAL_TOP_RATE, _USUAL_TOP_RATE)
    waiting = options["timeout"] * (options["retries"] + 1)
    return max(sending, options["interval"] * (options["count"] - 1)) + waiting


def run_probes(
    protocol: str,
    targets: Sequence[Target],
    ports: Sequence[int],
    options: Mapping[str, Any],
    args: argparse.Namespace,
    payload: bytes | None = None,
) -> int:
    def add_settled(batch: Results) -> None:
        if shares_terminal:
            progress.hide()
        listing.add_settled(batch)
        progress.restore()

    def state() -> State:
        done, total = tally.counts.total(), len(results)
        outcomes = [tally.outcomes()] if done else []
        return done / total, [f"{done:,} of {plural(total, 'probe')}", *outcomes]

    shares_terminal = sys.stdout.isatty()
    slots = len(ports) * sum(target.size for target in targets)
    is_long = (
        sys.stderr.isatty() and _longest_seconds(slots, checked_options(**options)) > BAR_AFTER
    )
    progress = Progress(state, is_wanted=not args.no_progress, is_likely_long=is_long)
    with more_descriptors():
        given = {**options, "on_results": add_settled}
        run = prepare(protocol, targets, ports, given, payload, skips_unsent=True)
        results, rounds = run.results, options.get("count", 1)
        tally = Tally(slots, rounds if rounds > 1 else None)
        listing = Listing(args.format, targets, tally)
        with calling_on_interrupt(run.close) as interrupt, progress:
            listing.begin(results.notes)
            run.finish()

    tally.counts[Outcome.UNSENT] = unsent = len(results) - tally.counts.total()
    if unsent > _MAX_UNSENT_LISTED:
        tell(f"note: {unsent:,} unsent probes are not listed")
    elif unsent:
        listing.show(results.where(Outcome.UNSENT))
    listing.sum_up(run.records.counters["seconds"], "address" if protocol == "icmp" else "port")
    if tally.slots == 1 and rounds > 1 and tally.answered_slots:
        # Rounds go out in order, and only those that were under way can lie among the settled.
        begun = results[: run.records.counters["sent"] + len(results) - unsent]
        tell(probes.round_trips(Host(begun)))
    return listing.status(interrupt.happened)
