"""`--wait`: proves that an endpoint which was seen open is now shut.

The checks before may have used up what a limiter allows, so a later one's silence is not enough.
"""

import itertools
import math
from collections.abc import Iterable, Iterator

from .._evidence.experiments import Extent, Topic
from .._evidence.requests import Request
from .._intervals import Intervals
from .._policy.rules import Rule
from .._report.wording.findings import FindingGroup
from .experiments.conversations import talk_directly
from .experiments.direct import experiments_on
from .run import Run
from .transports.direct.transport import Swept

MAX_ENDPOINTS = 64
_NO_REPLY = ("silent", "untested")


def _has_way(run: Run, request: Request) -> bool:
    """Taking an interface or an address away is one way to shut it."""
    paths, address, egress = run.probes.probes.paths, request.destination, request.route.egress
    assert not isinstance(address, str)
    if address.zone and not paths.has_link(address):
        return False
    return not egress or egress in paths.other_ways(address, Intervals.of([address.value]))


class SeenOpen:
    """What the checks of one wait have seen open, or could not tell from open."""

    def __init__(self) -> None:
        self._by_finding: dict[tuple[Rule, Topic], dict[Request, None]] = {}
        self.has_indirect = False
        """Something leaked by a proxy, a resolver or another way that a direct probe cannot try."""

    def __bool__(self) -> bool:
        return bool(self._by_finding)

    def add(self, rule: Rule, groups: Iterable[FindingGroup]) -> None:
        for group in groups if rule.kind != "allow" else ():
            finding, egress = group.finding, group.conclusion.subject.route.egress
            is_direct = rule.kind == "deny" and group.is_probed and not (egress and egress.sender)
            if is_direct and finding.verdict != "pass" and finding.evidence not in _NO_REPLY:
                known = self._by_finding.setdefault((rule, group.conclusion.topic), {})
                if len(known) < MAX_ENDPOINTS:
                    known |= dict.fromkeys(group.probes(math.ceil(group.size / MAX_ENDPOINTS)))
            elif finding.verdict == "fail":
                self.has_indirect = True

    def _chosen(self, run: Run) -> Iterator[tuple[Topic, Request]]:
        """Each finding gets one before any gets two."""
        places = {scope.rule: place for place, scope in enumerate(run.plan.scopes)}
        lists = [
            # The check itself has judged whether a ping may be passed over.
            [(topic._replace(rule=places[rule], is_sole_method=False), each) for each in requests]
            for (rule, topic), requests in self._by_finding.items()
            if rule in places
        ]
        in_turn = (each for row in itertools.zip_longest(*lists) for each in row if each)
        return itertools.islice((each for each in in_turn if _has_way(run, each[1])), MAX_ENDPOINTS)

    def probe_again(self, run: Run) -> None:
        if chosen := list(self._chosen(run)):
            run.probes.send_gently(request for _, request in chosen)
            run.settle(
                experiment
                for topic, request in chosen
                for swept in [Swept(request, run.probes.reply(request), Extent.of(request))]
                for experiment in experiments_on(run.plan, topic, swept)
            )
            talk_directly(run)
