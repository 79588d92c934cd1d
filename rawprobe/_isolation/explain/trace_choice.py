"""What `--explain` traces. No I/O."""

import itertools
from collections.abc import Iterator, Sequence

from ..sending.slots import Endpoint
from ..verdict.findings import FindingGroup

MAX_TRACES = 32
HIGHEST_TTL = 30


def endpoint_count(group: FindingGroup) -> int:
    return group.addresses.size * max(1, group.ports.size)


def endpoints(group: FindingGroup) -> Iterator[Endpoint]:
    link, protocol = group.seen.address, group.seen.protocol
    if link and protocol:
        for value in group.addresses:
            for port in group.ports or [0]:
                yield Endpoint(
                    link._replace(value=value), protocol, port or None, group.seen.egress
                )


def choose(groups: Sequence[tuple[bool, FindingGroup]]) -> list[list[Endpoint]]:
    """For each finding, given with whether it is a leak. Each gets one trace before any gets two.

    Leaks come first, and only they get more, because routers rate-limit the errors of a trace.
    """
    ranked: list[tuple[int, int, int, Endpoint]] = []
    for number, (is_leak, group) in enumerate(groups):
        urgency = 0 if is_leak else 2 if group.finding.verdict == "pass" else 1
        wanted = itertools.islice(endpoints(group), MAX_TRACES if is_leak else 1)
        ranked += [(turn, urgency, number, endpoint) for turn, endpoint in enumerate(wanted)]
    chosen: list[list[Endpoint]] = [[] for _ in groups]
    distinct: set[Endpoint] = set()
    for *_, number, endpoint in sorted(ranked, key=lambda entry: entry[:3]):
        if endpoint in distinct or len(distinct) < MAX_TRACES:
            distinct.add(endpoint)
            chosen[number].append(endpoint)
    return chosen
