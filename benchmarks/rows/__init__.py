"""Every row, by the name that chooses it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ..rig import Rig
from ..scoring import Table
from . import (
    allow_lists,
    calls,
    checks,
    concurrent,
    controls,
    icmp,
    link,
    memory,
    private,
    reports,
    tcp,
    timing,
    verify,
)


class Row(NamedTuple):
    title: str
    run: Callable[[Rig], Table]
    is_charted: bool = False


ROWS = {
    "sweep-ping": Row("ICMP sweep on ping sockets", partial(icmp.sweep, socket_type="ping"), True),
    "sweep-raw": Row("ICMP sweep on raw sockets", partial(icmp.sweep, socket_type="raw")),
    "process": Row("ICMP sweep, whole process", icmp.whole_process, True),
    "syn-hosts": Row("SYN probes to many hosts", tcp.syn_to_hosts),
    "syn-ports": Row("SYN probes to many ports", tcp.syn_to_ports, True),
    "connect": Row("TCP connects", tcp.connects, True),
    "link-icmp": Row("ICMP sweep at the link", link.icmp),
    "link-syn": Row("SYN probes at the link", link.syn),
    "masscan": Row("SYN probes at the link, beside masscan", link.masscan),
    "gather": Row("Single pings in one gather", concurrent.gather),
    "threads": Row("Single pings on a thread pool", concurrent.threads),
    "serial": Row("Single pings, one after another", concurrent.one_by_one),
    "monitor": Row("A monitor", concurrent.monitor),
    "checksum": Row("Checksum from Python", calls.checksum),
    "vector": Row("Vector checksum", calls.vector),
    "parse": Row("Parsing a packet", partial(calls.packets, work="parse")),
    "build": Row("Building a packet", partial(calls.packets, work="build")),
    "scale": Row("Memory and time at scale", memory.scale),
    "endless": Row("Endless ping", memory.endless),
    "silent": Row("Nine targets in ten silent", timing.silent),
    "rates": Row("Set rates", timing.rates),
    "rtt": Row("Round-trip times", timing.round_trips),
    "writers": Row("Writing results", calls.writers),
    "strings": Row("Address strings in", calls.strings),
    "columns": Row("Results to numpy and pandas", calls.columns),
    "check-start": Row("A check that is denied at once", checks.denied),
    "check-dropped": Row("A check whose probes are dropped", checks.dropped),
    "check-sealed": Row("A small sealed check", controls.sealed),
    "check-names": Row("A check of 100 listed names", allow_lists.through_squid),
    "check-gateway": Row("100 listed names at a gateway", allow_lists.through_haproxy),
    "verify": Row("Verifying every port", verify.every_port),
    "private": Row("Verifying in a private internet", private.sandboxes),
    "private-ports": Row("Every port in a private internet", private.every_port),
    "copy": Row("Copying rawprobe into a sandbox", private.copying),
    "report": Row("Merging many reports", reports.scale),
}
