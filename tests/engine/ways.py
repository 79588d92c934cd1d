"""Runs of the engine by its other ways to send. As a script, one run in a process of its own."""

import json
import sys

from rawprobe._net.addresses import Address
from rawprobe._probing.engines import Setup
from rawprobe._probing.options import checked_options
from rawprobe._probing.plan import Plan
from rawprobe._probing.run import Run
from rawprobe._results.spans import Span

FIELDS = ("outcome", "responder", "icmp_type", "icmp_code", "errno", "reason")


def run(way, protocol, address, ports, payload=b"hello", **options):
    plan = Plan(options.get("count", 1))
    span = Span(address, protocol, Address.from_text(address))
    plan.add(span, (0,) if protocol == "icmp" else ports)
    options = checked_options(**{"timeout": 10, **options})
    way = way if isinstance(way, str | None) else [way]
    return Run(plan, options, Setup(payloads={0: payload}, way=way)).wait()


def facts(results):
    """All that two ways must agree on."""
    return [[str(getattr(probe, field)) for field in FIELDS] for probe in results]


if __name__ == "__main__":
    print(json.dumps([facts(run(*call, **options)) for *call, options in json.loads(sys.argv[1])]))
