"""Runs the probes of `ping`, `tcp` or `udp`, printing them as they settle."""

import argparse
import functools
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from .._probing.calls import prepare
from .._probing.options import Options, checked_options
from .._report import hosts, probes
from .._report.hosts import HostStatistics
from .._report.tally import Tally
from .._results.outcome import Outcome
from .._results.results import Host, Results, each_host
from .._targets.syntax import Target
from .._text import plural
from . import exits
from .interrupts import calling_on_interrupt
from .limits import more_descriptors
from .probe_dry_run import dry_run
from .probe_targets import all_excluded, given_exclusions
from .progress import BAR_AFTER, Progress, State
from .streams import tell

# Listing more would hold up the return from Ctrl-C.
_MAX_UNSENT_LISTED = 4096
_MAX_HOST_LINES = 256
_USUAL_TOP_RATE = 50_000
SETTLED = [outcome for outcome in Outcome if outcome is not Outcome.UNSENT]


def _renderer(output_format: str, targets: Sequence[Target]) -> Callable[[Results], Iterable[str]]:
    if output_format == "text":
        names = {target.text for target in targets if target.name}
        return functools.partial(probes.as_text, names=names)
    return probes.as_csv if output_format == "csv" else probes.as_json_lines


class Listing:
    """What the command prints, and the exit status that follows from it."""

    def __init__(self, args: argparse.Namespace, targets: Sequence[Target], tally: Tally) -> None:
        self.shown: list[Outcome] = args.show or list(Outcome)
        self._format: str = args.format
        self._is_summary: bool = args.summary
        self._render = _renderer(args.format, targets)
        self._tally = tally

    def begin(self, notes: Iterable[str]) -> None:
        for note in notes:
            tell(f"note: {note}")
        if self._format == "csv":
            sys.stdout.write(hosts.CSV_HEADER if self._is_summary else probes.CSV_HEADER)

    def show(self, batch: Results) -> None:
        if not self._is_summary:
            sys.stdout.writelines(self._render(batch.where(*self.shown)))
        sys.stdout.flush()

    def add_settled(self, batch: Results) -> None:
        settled = batch.where(*SETTLED)
        self._tally.add(settled)
        self.show(settled)

    def sum_up_hosts(self, summed: Iterable[HostStatistics]) -> None:
        """The rows of `--summary`, or else a line for each on standard error."""
        if self._is_summary:
            sys.stdout.writelines(hosts.as_line(host, self._format) for host in summed)
            sys.stdout.flush()
        elif len(first := list(itertools.islice(summed, _MAX_HOST_LINES + 1))) > _MAX_HOST_LINES:
            tell("note: --summary gives the loss and round trips of each host")
        else:
            for host in first:
                tell(hosts.as_text(host))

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


def _settled_hosts(results: Results, shown: Iterable[Outcome], most: int | None) -> Iterator[Host]:
    """After Ctrl-C, probes that are still out are neither lost nor back. `most` bounds each's."""
    for host in each_host(results, set(shown) - {Outcome.UNSENT}):
        yield Host(host.probes[:most].where(*SETTLED))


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

    given = {**options, "exclude": given_exclusions(args)}
    if args.dry_run:
        return dry_run(protocol, targets, ports, given, args.format)
    shares_terminal, rounds = sys.stdout.isatty(), options.get("count", 1)
    with more_descriptors():
        given["on_results"] = add_settled
        run = prepare(protocol, targets, ports, given, payload, skips_unsent=True)
        results = run.results
        if not len(results):
            run.release()
            raise all_excluded()
        tally = Tally(len(results) // rounds, rounds if rounds > 1 else None)
        listing = Listing(args, targets, tally)
        is_long = _longest_seconds(tally.slots, checked_options(**options)) > BAR_AFTER
        progress = Progress(
            state, is_wanted=not args.no_progress, is_likely_long=is_long and sys.stderr.isatty()
        )
        with calling_on_interrupt(run.close) as interrupt, progress:
            listing.begin(results.notes)
            run.finish()

    tally.counts[Outcome.UNSENT] = unsent = len(results) - tally.counts.total()
    if unsent > _MAX_UNSENT_LISTED:
        tell(f"note: {unsent:,} unsent probes are not listed")
    elif unsent:
        listing.show(results.where(Outcome.UNSENT))
    # A slot's rounds go out in order, and only those that were under way can lie among the settled.
    begun = run.records.counters["sent"] + len(results) - unsent
    is_ping = protocol == "icmp"
    if args.summary or (is_ping and rounds > 1 and tally.slots > 1):
        listing.sum_up_hosts(_settled_hosts(results, listing.shown, begun if is_ping else None))
    listing.sum_up(run.records.counters["seconds"], "address" if is_ping else "port")
    if tally.slots == 1 and rounds > 1 and tally.answered_slots and not args.summary:
        tell(hosts.round_trips(Host(results[:begun])))
    return listing.status(interrupt.happened)
