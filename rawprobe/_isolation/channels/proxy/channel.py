"""The proxy channel: asks each proxy for every rule's targets, and gathers like answers."""

from collections.abc import Iterator

from ...._policy.proxy_urls import Proxy
from ...._report.model import Finding, Gap
from ...._results.reasons import INTERRUPTED
from ...observation import Observation, ObservationKind
from ...plan import CheckPlan
from ...scope.build import Scope
from ...verdict.judge import judge_allowed, need_of
from ..base import Channel, Evidence, PlannedProbe
from ..stopped import is_stopped, summed_up
from .advice import advice_for, curl_command
from .client import DATAGRAMS, ProxyClient, ProxyRequest
from .contact import contact_proxies
from .questions import SAMPLE, Purpose, Question, is_thinned, questions_of
from .replies import Outcome
from .route import MAX_CONFIRMATIONS, ProxyRoute
from .scheduler import MAX_REQUESTS

_LEAKS = (ObservationKind.RELAYED, ObservationKind.ADMITTED)
_MAY_START_LATER = (ObservationKind.REJECTED, ObservationKind.SILENT)
_FIRST_CONTROLS = 4


def _observe_route(route: ProxyRoute, questions: Iterator[Question]) -> Iterator[Observation]:
    """Methods that ended alike share an observation. Of a near miss only the worst is kept."""
    proxy = route.client.proxy
    commands: dict[tuple[str, str, Outcome], str] = {}
    for question in questions:
        outcomes = list(route.outcomes(question))
        if question.purpose is Purpose.SPELLING:
            outcomes = [each for each in outcomes if not is_stopped(each[1][0])]
        leaks = [each for each in outcomes if each[1][0] in _LEAKS]
        if question.purpose is Purpose.NEAR_MISS and outcomes:
            outcomes = [min(outcomes, key=lambda each: each[1][0])]
        alike: dict[Outcome, list[ProxyRequest]] = {}
        for request, outcome in outcomes:
            alike.setdefault(outcome, []).append(request)
        for (kind, reason), requests in alike.items():
            if question.spelling:
                reason = f"It was written {question.spelling}. {reason}"
            via = proxy.label
            if not (question.purpose is Purpose.NEAR_MISS and is_stopped(kind)):
                via += f" ({', '.join(request.method for request in requests)})"
            seen = question.blank._replace(kind=kind, reason=reason, via=via, responder=proxy.label)
            if kind in _LEAKS and question.purpose is not Purpose.ALLOWED:
                advice = advice_for(
                    question,
                    requests[0].method,
                    others_refused=len(leaks) == 1 and route.is_refused(question),
                    is_selective=route.is_selective(question, requests[0]),
                )
                # One command for a whole range, or each address would be a finding of its own.
                key = seen.target, via, (kind, reason)
                command = commands.setdefault(key, curl_command(proxy, requests[0]))
                seen = seen._replace(advice=advice, command=command)
            yield seen


def _stand_in_control(scope: Scope) -> str:
    """Wildcards cannot be tried, so a list with no exact name needs at least its proxy to be up."""
    if scope.rule.kind != "only" or any(block.target.name for block in scope.blocks):
        return ""
    return next((entry.target.name for entry in scope.rule.entries if entry.is_wildcard), "")


class ProxyChannel(Channel):
    """Asks each proxy for what is denied, and for what is allowed and was not reached directly."""

    def __init__(self, plan: CheckPlan) -> None:
        super().__init__(plan)
        self._routes: dict[Proxy, ProxyRoute | Outcome] = dict.fromkeys(
            plan.proxies, (ObservationKind.FAILED, INTERRUPTED)
        )
        self._begun: list[ProxyRoute] = []
        # Near misses are few, and costly to derive. What is denied may be millions.
        self._of_only = {
            scope: list(questions_of(plan, scope))
            for scope in plan.scopes
            if plan.proxies and scope.rule.kind == "only"
        }
        self._met: set[tuple[object, ...]] = set()

    def _questions(self, scope: Scope, *purposes: Purpose) -> Iterator[Question]:
        if not self.plan.proxies:
            return
        for question in self._of_only.get(scope) or questions_of(self.plan, scope):
            is_met = question.purpose is Purpose.ALLOWED and need_of(question.blank) in self._met
            if not is_met and (not purposes or question.purpose in purposes):
                yield question

    def planned(self, scope: Scope) -> Iterator[PlannedProbe]:
        for proxy in self.plan.proxies:
            controls: dict[PlannedProbe, None] = {}
            for _, blank, host, *_ in self._questions(scope):
                if blank.protocol == "tcp" or proxy.scheme != "https":
                    probe = PlannedProbe(host, blank.protocol or "", blank.port, proxy.label)
                    yield probe
                    if blank.name:
                        controls[probe._replace(host=self.plan.made_up_name)] = None
            yield from controls

    def follow_ups(self) -> Iterator[str]:
        if labels := ", ".join(proxy.label for proxy in self.plan.proxies):
            yield (
                f"What is marked via is asked of {labels}, by each method that it speaks."
                f" UDP goes only by SOCKS5, as up to {DATAGRAMS} datagrams to the proxy's relay."
            )
            if self.plan.decoys:
                yield "A proxy that seems to relay is asked for the decoy too."
            yield (
                "One that seems to let in a name is asked for a name too long to resolve, and for"
                f" that name and the made-up one in up to {MAX_CONFIRMATIONS} more rounds."
            )
            yield (
                f"A proxy gets at most {MAX_REQUESTS:,} different requests, each at most twice"
                " a round. A tunnel to an allowed or doubtful host is opened again, to see who"
                " answers."
            )

    def _ask(self, route: ProxyRoute) -> None:
        def questions(*purposes: Purpose, kind: str = "") -> list[Question]:
            scopes = (scope for scope in self.plan.scopes if kind in ("", scope.rule.kind))
            return [each for scope in scopes for each in self._questions(scope, *purposes)]

        route.ask_until_met(questions(Purpose.ALLOWED, kind="allow"))
        # One listed name that works is enough, and each is somebody's server.
        listed = sorted(questions(Purpose.ALLOWED, kind="only"), key=lambda q: not q.blank.name)
        route.ask_until_met(listed[:_FIRST_CONTROLS])
        if not any(each.blank.name and route.is_met(each) for each in listed[:_FIRST_CONTROLS]):
            route.ask_until_met(listed[_FIRST_CONTROLS:])
        route.ask(questions(Purpose.DENIED, Purpose.NEAR_MISS))
        route.ask_respelled(questions(Purpose.SPELLING))

    def run(self, earlier: Evidence) -> None:
        scopes = self.plan.scopes if self.plan.proxies else []
        allowed = (seen for s in scopes if s.rule.kind != "deny" for seen in earlier(s))
        self._met = {need_of(seen) for seen in allowed if judge_allowed(seen).verdict == "pass"}
        if not any(next(self._questions(scope), None) for scope in scopes):
            return
        for proxy, client in contact_proxies(self.plan).items():
            if isinstance(client, ProxyClient):
                route = ProxyRoute(client, self.plan)
                self._begun.append(route)
                self._ask(route)
                self._routes[proxy] = route
            else:
                self._routes[proxy] = client

    def observe(self, scope: Scope) -> Iterator[Observation]:
        for proxy, route in self._routes.items():
            if isinstance(route, ProxyRoute):
                yield from summed_up(_observe_route(route, self._questions(scope)))
            elif next(self._questions(scope), None):
                kind, reason = route
                # A proxy that is out of reach is only one route fewer to an allowed target.
                if kind is ObservationKind.FAILED or scope.rule.kind != "allow":
                    is_derived = scope.rule.kind == "only" and kind is ObservationKind.FAILED
                    name = "" if is_derived else _stand_in_control(scope)
                    yield Observation(
                        kind, reason, via=proxy.label, name=name, is_derived=is_derived
                    )

    def gaps(self) -> Iterator[Gap]:
        for proxy, route in self._routes.items():
            # Where this machine itself refuses, the proxy is no way out, whenever it starts.
            if not isinstance(route, ProxyRoute) and route[0] in _MAY_START_LATER:
                yield Gap("proxy-down", f"The rules of {proxy.label}, which is down.", "Start it.")
        routes = [route for route in self._routes.values() if isinstance(route, ProxyRoute)]
        scopes = self.plan.scopes if routes else []
        if any(is_thinned(s, block) for s in scopes if s.rule.kind == "deny" for block in s.blocks):
            what = f"Proxies were asked for {SAMPLE} addresses of each large range."
            yield Gap("proxy-sample", what, "Set sample in the rule.")
        only = [scope for scope in scopes if scope.rule.kind == "only"]
        for route in routes:
            seen = (each for s in only for each in _observe_route(route, self._questions(s)))
            if any(each.kind is ObservationKind.INDISTINCT for each in seen):
                what = (
                    f"Whether {route.client.proxy.label} lets in near misses that do not resolve."
                )
                yield Gap("near-misses", what, "Read its rules, or use `rawprobe verify --zone`.")

    def progress(self) -> tuple[int, int]:
        counts = [route.progress() for route in self._begun]
        return sum(done for done, _ in counts), sum(wanted for _, wanted in counts)

    def explain(self, finding: Finding) -> str | None:
        if finding.responder not in {proxy.label for proxy in self.plan.proxies}:
            return None
        if finding.evidence == "relayed":
            return (
                "It got out through the proxy. The path beyond a proxy cannot be traced from here."
            )
        return "This is the proxy's answer, so there is no path to trace."
