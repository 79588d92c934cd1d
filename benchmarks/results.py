"""Times reading and writing a million results, and taking in a list. Nothing is sent."""

import random
import struct
import tempfile
import time
from collections.abc import Callable
from functools import partial

import pandas

from rawprobe import _native
from rawprobe._probing.addresses import Address
from rawprobe._probing.ledger import Ledger
from rawprobe._probing.names import look_up
from rawprobe._probing.plan import NO_PORTS, Plan, Span
from rawprobe._probing.results import Results
from rawprobe._probing.targets import read_target_file
from rawprobe._probing.wanted import collect
from rawprobe._report import probes

HOSTS, ROUNDS = 100_000, 10
ANSWER = struct.Struct("=16sq2xBB2xBx")  # rp_record: responder, time, state, flags, reply_ttl


def answered(first: Address) -> Results:
    plan = Plan(ROUNDS)
    plan.add(Span(f"{first}-{first._replace(value=first.value + HOSTS - 1)}", "icmp", first, HOSTS))
    table = plan.new_table()
    responders = ((first.value + n // ROUNDS).to_bytes(16) for n in range(len(table)))
    table.__setstate__(
        b"".join(ANSWER.pack(each, random.randrange(10**6), 1, 7, 64) for each in responders)
    )
    return Results(Ledger(table, plan.spans, {}), range(len(table)))


def take_in(targets: object) -> None:
    collect("icmp", targets, NO_PORTS, rounds=1).plan(look_up([], 1)).new_table()


def take_in_file(path: str) -> None:
    take_in(read_target_file(path, _native.MAX_PROBES, in_bulk=True))


def milliseconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return (time.process_time() - began) * 1000


def measure(first: Address) -> dict[str, float]:
    results = answered(first)
    spaced = (str(first._replace(value=first.value + 2 * n)) for n in range(HOSTS))
    listed = random.sample(list(spaced), HOSTS)
    with tempfile.NamedTemporaryFile("w") as file:
        print(*listed, sep="\n", file=file, flush=True)
        works = {
            "`counts()` of a million probes": results.counts,
            "A numeric column of them": partial(results.columns, "rtt"),
            "`pandas.DataFrame(results.columns())`": lambda: pandas.DataFrame(results.columns()),
            "Writing them as text": lambda: sum(map(len, probes.as_text(results, ()))),
            "As JSON lines": lambda: sum(map(len, probes.as_json_lines(results))),
            "As CSV": lambda: sum(map(len, probes.as_csv(results))),
            "`avg_rtt` of their 100,000 `hosts()`": lambda: [h.avg_rtt for h in results.hosts()],
            "Iterating over 100,000 of them": lambda: [p.rtt for p in results[:HOSTS]],
            "Taking in a list of 100,000 scattered addresses": partial(take_in, listed),
            "The same from a file": partial(take_in_file, file.name),
        }
        return {name: min(milliseconds(work) for _ in range(3)) for name, work in works.items()}


if __name__ == "__main__":
    ipv4, ipv6 = (measure(Address.from_text(first)) for first in ("198.18.0.0", "2001:db8::"))
    print("| Work | IPv4 | IPv6 |\n|---|---|---|")
    for name in ipv4:
        print(f"| {name} | {ipv4[name]:,.0f} ms | {ipv6[name]:,.0f} ms |")
