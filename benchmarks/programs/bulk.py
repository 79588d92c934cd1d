"""The paths that make no Python object for a probe. Usage: bulk.py ROUNDS WORK BLOCK PROBES"""

import functools
import ipaddress
import itertools
import os
import random
import sys
from collections.abc import Callable, Iterable

from stopwatch import in_turn

import rawprobe

WORK, BLOCK, PROBES = sys.argv[2], sys.argv[3], int(sys.argv[4])
# One object a probe is too slow to do them all.
FEW = PROBES // 100


def swept() -> rawprobe.Results:
    rounds = -(-PROBES // ipaddress.ip_network(BLOCK).num_addresses)
    results = rawprobe.sweep(BLOCK, count=rounds, interval=0, rate=None, workers=2)
    return results[:PROBES].where("answered")


def writers() -> None:
    from rawprobe._report.probes import as_csv, as_json_lines

    results = swept()

    def write(render: Callable[[rawprobe.Results], Iterable[str]]) -> int:
        with open(os.devnull, "w") as sink:
            return sum(piece.count("\n") for piece in render(results) if sink.write(piece))

    renderers = {"JSON lines": as_json_lines, "CSV": as_csv}
    in_turn({name: (functools.partial(write, how), PROBES) for name, how in renderers.items()})


def columns() -> None:
    import numpy
    import pandas

    results, numbers = swept(), ("address_low", "outcome_code", "rtt")
    in_turn(
        {
            "numpy, rtt": (lambda: len(numpy.asarray(results.columns("rtt")["rtt"])), PROBES),
            "pandas, 3 numbers": (lambda: len(pandas.DataFrame(results.columns(*numbers))), PROBES),
            "pandas, 9 columns": (lambda: len(pandas.DataFrame(results.columns())), PROBES),
            "pandas, from to_dict": (
                lambda: len(pandas.DataFrame(probe.to_dict() for probe in results[:FEW])),
                FEW,
            ),
        }
    )


def strings() -> None:
    from rawprobe._probing.calls import prepare
    from rawprobe._probing.plan import NO_PORTS

    texts = list(map(str, itertools.islice(ipaddress.ip_network(BLOCK), PROBES)))
    random.Random(0).shuffle(texts)

    def take_in() -> int:
        run = prepare("icmp", texts, NO_PORTS, {})
        run.close()
        return len(run.wait())

    def parse() -> int:
        return len(list(map(ipaddress.ip_address, texts)))

    in_turn({"rawprobe": (take_in, PROBES), "ipaddress": (parse, PROBES)})


{"writers": writers, "columns": columns, "strings": strings}[WORK]()
