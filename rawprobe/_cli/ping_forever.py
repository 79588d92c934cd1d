"""`ping --forever`."""

import argparse
import itertools
import operator
import time
from collections.abc import Mapping, Sequence
from typing import Any

from .._monitor.stream import PingStream
from .._report.tally import Tally
from .._results.results import Results
from .._targets.syntax import Target
from .interrupts import calling_on_interrupt
from .probe_run import Listing
from .probe_targets import all_excluded


def ping_forever(
    targets: Sequence[Target], options: Mapping[str, Any], args: argparse.Namespace
) -> int:
    """Probes that are still out at the end are left uncounted: they are neither lost nor back."""

    def add_settled(batch: Results) -> None:
        listing.add_settled(batch)
        if args.show:
            indices = batch.where(*listing.shown)._indices
            shown_slots.update(map(operator.floordiv, indices, itertools.repeat(pings.rounds)))

    pings = PingStream(targets, options, add_settled)
    if not pings.target_count:
        pings.release()
        raise all_excluded()
    listing = Listing(args, targets, Tally(pings.target_count, pings.rounds))
    shown_slots: set[int] = set()
    began = time.monotonic()
    with calling_on_interrupt(pings.close) as interrupt:
        listing.begin(pings.notes)
        pings.finish()
    listing.sum_up(time.monotonic() - began, "address")
    slots = sorted(shown_slots) if args.show else range(pings.target_count)
    listing.sum_up_hosts(map(pings.host, slots))
    return listing.status(interrupt.happened)
