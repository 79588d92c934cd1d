"""`ping --forever`."""

import argparse
import time
from collections.abc import Mapping, Sequence
from typing import Any

from .._probing.endless import EndlessPing
from .._report import probes
from .._report.tally import Tally
from .._results.results import Host
from .._results.totals import Totals
from .._targets.syntax import Target
from .interrupts import calling_on_interrupt
from .limits import more_descriptors
from .probe_run import SETTLED, Listing
from .streams import tell

_MAX_HOSTS_SUMMED_UP = 256


def ping_forever(
    targets: Sequence[Target], options: Mapping[str, Any], args: argparse.Namespace
) -> int:
    """Probes that are still out at the end are left uncounted: they are neither lost nor back."""
    with more_descriptors():
        pings = EndlessPing(targets, options)
        tally = Tally(sum(target.size for target in targets), pings.rounds)
        listing = Listing(args, targets, tally)
        hosts: list[Host] = []
        totals = [Totals()] * (tally.slots if tally.slots <= _MAX_HOSTS_SUMMED_UP else 0)
        began = time.monotonic()
        with calling_on_interrupt() as interrupt:
            listing.begin(pings.notes)
            for results in pings.runs(listing.add_settled, lambda: interrupt.happened):
                hosts = results.hosts() if totals else []
                for number, host in enumerate(hosts):
                    totals[number] = totals[number].then(Host(host.probes.where(*SETTLED))._totals)
    listing.sum_up(time.monotonic() - began, "address")
    for host, summed in zip(hosts, totals, strict=False):
        tell(probes.host_summary(host, summed))
    return listing.status(interrupt.happened)
