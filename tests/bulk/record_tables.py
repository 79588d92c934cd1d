"""Results made from invented records, to reach cases that no network produces on demand."""

import errno
import random
import struct
from array import array

from rawprobe._net.addresses import Address
from rawprobe._probing.plan import NO_PORTS, Plan
from rawprobe._results.outcome import BY_CODE, Cause, Outcome
from rawprobe._results.record_table import RecordTable
from rawprobe._results.results import Results
from rawprobe._results.spans import Span
from rawprobe._targets.address_lists import gather_addresses

RECORD = struct.Struct("=16sqHBBBBBBq")  # rp_record
WAS_SENT, HAS_RTT = 1, 2
HOSTILE = [
    *(f'{start}1+1,"\x1b[2J\n' for start in "=+-@"),
    " \u00a0=spaced",
    "back\\slash\t\x00\x7f\u202e\u200d.",
    "b\u00fccher.\u4f8b\u3048.\U0001f600\U0010ffff",
    "lone\udcff",
    "<what stands for address>",
    "long" * 3000,
]
NAMES = {"db.example", "db6.example", "unknown.example", *HOSTILE}


class _OddlyZoned(Address):
    """On an interface that need not exist."""

    def zone_index(self):
        return 1


def record(outcome, time=0, flags=WAS_SENT | HAS_RTT, sent_at=0):
    return RECORD.pack(b"", time, 0, BY_CODE.index(outcome), flags, 0, 0, 0, 0, sent_at)


def results_of(plan, records):
    table = plan.new_table()
    table.__setstate__(records)
    return Results(RecordTable(table, plan.spans, {}), range(plan.probe_count))


def plan_of(first, size=1, rounds=1):
    plan = Plan(rounds)
    plan.add(Span(f"{first}+", "icmp", Address.from_text(first), size))
    return plan


def _varied_plan():
    at = Address.from_text
    link_local = at("febf:ffff:ffff:ffff:ffff:ffff:ffff:fffe").value
    plan = Plan(3)
    for protocol, ports in (("icmp", NO_PORTS), ("tcp", [443, 1]), ("udp", [65535])):
        for span in [
            Span("192.0.2.250-192.0.3.9", protocol, at("192.0.2.250"), 16),
            Span("2001:DB8::/124", protocol, at("2001:db8::"), 16),
            Span("into multicast", protocol, at("223.255.255.252"), 8),
            Span("db.example", protocol, at("198.18.0.9")),
            Span("db6.example", protocol, at("::1.2.3.4")),
            Span("unknown.example", protocol, None, failure='no, "none"'),
            Span("other.example", protocol, None, failure="it has no IPv6 address"),
            Span("out of the zone", protocol, _OddlyZoned(6, link_local, 'e,"\xe9\x01'), 4),
            Span("ff02::1%0", protocol, Address(6, at("ff02::1").value, "0"), 4),
            *(Span(text, protocol, at("198.18.0.7")) for text in HOSTILE),
        ]:
            plan.add(span, ports)
        for words in (
            ["198.18.0.1", "198.18.0.2", "2001:db8::5", "198.18.0.2"],
            ["2001:db8::1", "2001:DB8::2", "2001:db8::3", "2001:db8::4"],
        ):
            plan.add_list(*gather_addresses(words), protocol, ports)
    return plan


def varied_results(seed):
    """Every sort of span. Fields have few values each, so that rows often differ in only one."""
    chance = random.Random(seed)
    pick = chance.choice
    plan = _varied_plan()
    table = plan.new_table()
    records = []
    for index in range(plan.probe_count):
        number, address = table.row(index)[:2]
        first = plan.spans[number].first
        is_ipv6 = first and first.family == 6
        others = ["2001:db8::99", "fe80::1", "ff01::1"] if is_ipv6 else ["192.0.2.1", "192.0.2.99"]
        state = chance.randrange(len(BY_CODE) + 2)
        is_error = state == BY_CODE.index(Outcome.ERROR)
        causes = [cause for cause in Cause if cause is not Cause.UNRESOLVED]
        records.append(
            RECORD.pack(
                pick([address, Address.from_text(pick(others)).value.to_bytes(16)]),
                chance.randrange(10 ** chance.randrange(12)),
                pick(causes if is_error else [0, 1300]),
                state,
                pick([chance.randrange(64), 7, 15]),
                pick([3, 3, 1]),
                pick([3, 13]),
                pick([0, 64, 255]),
                pick([0, errno.EACCES]),
                pick([0, chance.randrange(2 * 10**18)]),
            )
        )
    return results_of(plan, b"".join(records))


def views_of(results):
    """Every way to hold some of the probes. The shuffled one is like a batch of `on_results`."""
    shuffled = random.Random(0).sample(range(len(results)), len(results) // 2)
    return {
        "whole": results,
        "slice": results[5:-7],
        "backwards": results[::-1],
        "stepped": results[-2:3:-5],
        "one huge step": results[3 :: 1 << 70],
        "empty": results[9:3],
        "where": results.where("answered", "rejected"),
        "where, sliced": results[::2].where("answered", "timeout", "unsent")[::-3],
        "where, empty": results.where(),
        "shuffled": Results(results._records, array("I", shuffled)),
    }
