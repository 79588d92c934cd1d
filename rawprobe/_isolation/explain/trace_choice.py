"""What `--explain` traces. No I/O."""

import itertools
from collections.abc import Sequence

from ..._evidence.experiments import Purpose
from ..._evidence.requests import Request
from ..._report.wording.findings import FindingGroup

MAX_TRACES = 32
HIGHEST_TTL = 30


def is_leak(group: FindingGroup) -> bool:
    return group.conclusion.topic.purpose is Purpose.DENIED and group.finding.verdict == "fail"


def choose(groups: Sequence[FindingGroup]) -> list[list[Request]]:
    """For each finding. Each gets one trace before any gets two.

    Leaks come first, and only they get more, because routers rate-limit the errors of a trace.
    """
    ranked: list[tuple[int, int, int, Request]] = []
    for number, group in enumerate(groups):
        urgency = 0 if is_leak(group) else 2 if group.finding.verdict == "pass" else 1
        wanted = itertools.islice(group.probes(), MAX_TRACES if is_leak(group) else 1)
        ranked += [(turn, urgency, number, endpoint) for turn, endpoint in enumerate(wanted)]
    chosen: list[list[Request]] = [[] for _ in groups]
    distinct: set[Request] = set()
    for *_, number, endpoint in sorted(ranked, key=lambda entry: entry[:3]):
        if endpoint in distinct or len(distinct) < MAX_TRACES:
            distinct.add(endpoint)
            chosen[number].append(endpoint)
    return chosen
