"""The one loop between the transports and the judge."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING

from .._evidence import requests
from .._evidence.experiments import Conclusion, Experiment, Role
from .._evidence.replies import INTERRUPTED, OUT_OF_TIME, Reply
from .._evidence.requests import Request
from .._report.model import Gap
from .judge.case import Heard, Need
from .judge.table import conclude, conclude_at_once
from .plan.check_plan import CheckPlan
from .transports import Transport
from .transports.direct.transport import ProbeTransport

if TYPE_CHECKING:
    from .transports.proxy.transport import ProxyTransport
    from .transports.resolver import ResolverTransport

MAX_ROUNDS = 12
# What is said in a conversation means nothing by itself, so these go with it.
_ALWAYS_NEEDED = (Role.UNLISTED, Role.DEAD, Role.NOWHERE)

Stage = Callable[["Run"], None]
"""Makes experiments from the plan and from what has been concluded, and has the run settle them."""


class Run:
    """One pass over a plan. What it has concluded holds however it ends, also after Ctrl-C.

    In a dry run nothing is sent or concluded, and the experiments gather in `planned`.
    """

    def __init__(self, plan: CheckPlan) -> None:
        self.plan = plan
        self.probes = ProbeTransport(plan)
        self.transports: dict[str, Transport] = {requests.PROBE: self.probes}
        """The others are loaded at their first request, since most checks use few."""
        self._closing = ExitStack()
        self.heard = Heard()
        self.conclusions: list[Conclusion] = []
        self.replaced: list[Conclusion] = []
        """Those whose doubt a later experiment looked into."""
        self.planned: list[Experiment] = []
        self.gaps: list[Gap] = []
        self.follow_ups: list[str] = []
        """For the dry run: sentences on the sends that depend on what comes back."""
        self.meters = [self.probes.progress]
        """Each gives how many requests have been sent, and how many will be."""
        self.is_complete = False

    @cached_property
    def proxies(self) -> "ProxyTransport":
        from .transports.proxy.transport import ProxyTransport

        transport = ProxyTransport(self.plan)
        self.meters.append(transport.progress)
        return transport

    @cached_property
    def resolver(self) -> "ResolverTransport":
        from .transports.resolver import ResolverTransport

        transport = ResolverTransport(self.plan)
        self._closing.callback(transport.close)
        return transport

    def _load(self, name: str) -> Transport:
        if name == requests.STREAM:
            from .._net.streams import Pacer
            from .transports.stream import StreamTransport

            return StreamTransport(self.plan.policy.timeout, Pacer(self.plan.policy.rate))
        if name == requests.UNIX:
            from .transports.unix import UnixTransport

            return UnixTransport()
        if name == requests.PROXY:
            return self.proxies
        if name == requests.RESOLVER:
            return self.resolver
        raise KeyError(name)

    def go(self, stages: Iterable[Stage]) -> None:
        with self._closing:
            for stage in stages:
                stage(self)
            self.is_complete = True

    def _send(self, wanted: Sequence[Request]) -> None:
        by_transport: dict[str, list[Request]] = {}
        for request in wanted:
            by_transport.setdefault(request.route.transport, []).append(request)
        for name, batch in by_transport.items():
            if name not in self.transports:
                self.transports[name] = self._load(name)
            replies = dict(self.transports[name].send(batch))
            for request in batch:
                self.heard.replies.setdefault(request, []).append(replies.get(request, OUT_OF_TIME))

    def ask(self, wanted: Iterable[Request]) -> dict[Request, Reply]:
        """For a stage that chooses its experiments by these replies. None is sent twice."""
        if self.plan.is_dry_run:
            return {}
        distinct = dict.fromkeys(wanted)
        self._send([request for request in distinct if request not in self.heard.replies])
        return {request: self.heard.replies[request][-1] for request in distinct}

    def _serve(self, needs: list[Need], steady: int) -> int:
        """Subjects go before their controls. Returns for how many rounds no reply has changed."""
        subjects, controls = (n.requests[0] for n in needs), (r for n in needs for r in n.requests)
        wanted, replies = list(dict.fromkeys([*subjects, *controls])), self.heard.replies
        repeated = [request for request in wanted if request in replies]
        self._send(wanted)
        if repeated:
            has_changed = any(replies[r][-1].sign is not replies[r][-2].sign for r in repeated)
            steady = 0 if has_changed else steady + 1
            self.heard.steady |= dict.fromkeys(repeated, steady)
        return steady

    def _conclude(self, experiments: list[Experiment], found: dict[int, Conclusion]) -> None:
        talks = (each for each in experiments if each.subject.is_conversation)
        controls = [r for each in talks for role, r in each.controls if role in _ALWAYS_NEEDED]
        self.ask([*controls, *(each.subject for each in experiments if not each.reply)])
        pending, steady = dict(enumerate(experiments)), 0
        for _ in range(MAX_ROUNDS):
            needs = []
            for position, experiment in list(pending.items()):
                if isinstance(outcome := conclude(experiment, self.heard), Need):
                    needs.append(outcome)
                else:
                    found[position] = outcome
                    del pending[position]
            if not needs:
                return
            steady = self._serve(needs, steady)

    def settle(self, given: Iterable[Experiment], *, may_send: bool = True) -> list[Conclusion]:
        """Sends what the judge needs, for a bounded number of rounds, and keeps its conclusions."""
        experiments, found = list(given), dict[int, Conclusion]()
        if self.plan.is_dry_run:
            self.planned += experiments
            return []
        try:
            if may_send:
                self._conclude(experiments, found)
        except KeyboardInterrupt:
            self.heard.missing = INTERRUPTED
            raise
        finally:
            concluded = [
                found.get(position) or conclude_at_once(experiment, self.heard)
                for position, experiment in enumerate(experiments)
            ]
            self._keep(experiments, concluded)
        return concluded

    def _keep(self, experiments: list[Experiment], conclusions: list[Conclusion]) -> None:
        if replaced := {id(each.replaces) for each in experiments if each.replaces}:
            self.replaced += [each for each in self.conclusions if id(each.experiment) in replaced]
            self.conclusions = [c for c in self.conclusions if id(c.experiment) not in replaced]
        self.conclusions += conclusions

    def progress(self) -> tuple[int, int]:
        counts = [meter() for meter in self.meters]
        return sum(sent for sent, _ in counts), sum(total for _, total in counts)
