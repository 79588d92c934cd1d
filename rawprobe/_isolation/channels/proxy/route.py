"""One proxy as a route: asks it each question beside its control, and reads the replies."""

from collections.abc import Iterable, Iterator

from ...middlebox.banner_grab import grab_banners
from ...middlebox.fingerprint import OUT_OF_TIME, Reply, ReplyKind, compare
from ...observation import ObservationKind
from ...plan import CheckPlan
from ...scope.near_misses import unresolvable_name
from .client import CONNECT, PLAIN_HTTP, SOCKS5_UDP, ProxyClient, ProxyRequest
from .questions import Purpose, Question
from .replies import (
    Cause,
    Outcome,
    cause_of,
    describe,
    is_failure,
    is_proxy_error,
    judge_datagram,
    judge_failure,
    judge_page,
    settle_page,
)
from .scheduler import Scheduler

REFUSALS = (ObservationKind.REJECTED, ObservationKind.INTERCEPTED)
_TRIED = (ObservationKind.SILENT, ObservationKind.RESET)
_OPENED = ObservationKind.RELAYED, "The proxy opened a tunnel to it."


def _is_datagram(request: ProxyRequest, reply: Reply) -> bool:
    """Whether it came through the relay. The proxy's refusals are marked."""
    return (
        request.method == SOCKS5_UDP and reply.kind is ReplyKind.DATA and not is_proxy_error(reply)
    )


class ProxyRoute:
    def __init__(self, client: ProxyClient, plan: CheckPlan) -> None:
        self.client = client
        self._plan = plan
        self._scheduler = Scheduler(client)
        self._heard = self._scheduler.heard
        self._tunnels: dict[ProxyRequest, Outcome] = {}
        """What talking through a tunnel showed."""

    def progress(self) -> tuple[int, int]:
        return len(self._heard), self._scheduler.wanted

    def _requests(self, question: Question) -> list[ProxyRequest]:
        is_udp, port = question.blank.protocol == "udp", question.blank.port or 0
        methods = (method for method in self.client.methods if (method == SOCKS5_UDP) == is_udp)
        return [ProxyRequest(method, question.host, port) for method in methods]

    def _made_up(self, request: ProxyRequest) -> ProxyRequest:
        return request._replace(host=self._plan.made_up_name)

    def _unresolvable(self, request: ProxyRequest) -> ProxyRequest:
        return request._replace(host=unresolvable_name(self._plan.nonce))

    def _refuses(self, control: ProxyRequest) -> bool:
        reply = self._heard.get(control, OUT_OF_TIME)
        return is_failure(reply, Cause.POLICY) and (
            reply.is_refusal or reply.kind is ReplyKind.CLOSE or reply.status // 100 == 3
        )

    def _seems_admitted(self, request: ProxyRequest) -> bool:
        """Whether the proxy got nowhere with a name, while it refuses the made-up one."""
        outcome = self._settle(request) if request in self._heard else None
        is_tried = outcome and outcome[0] is ObservationKind.SILENT
        return bool(is_tried) and self._refuses(self._made_up(request))

    def _connect_reply(self, request: ProxyRequest) -> Reply | None:
        return self._heard.get(request._replace(method=CONNECT))

    def _settle(self, request: ProxyRequest) -> Outcome | None:
        """None if the reply may be the target's, which takes a control to tell."""
        reply = self._heard[request]
        if request.method == PLAIN_HTTP:
            return settle_page(reply, self._connect_reply(request))
        if reply.kind is ReplyKind.TUNNEL or _is_datagram(request, reply):
            return None
        return judge_failure(reply)

    def _controls(self, question: Question, request: ProxyRequest) -> list[ProxyRequest]:
        """A proxy may treat all names alike, and a middlebox beyond it all addresses."""
        made_up = [self._made_up(request)] if question.blank.name else []
        if settled := self._settle(request):
            is_judged = question.purpose is not Purpose.ALLOWED and request.method != SOCKS5_UDP
            return made_up if is_judged and settled[0] not in REFUSALS else []
        address = question.blank.address
        decoys = [d for d in self._plan.decoys if d.family == (address.family if address else 4)]
        return made_up + [request._replace(host=decoy.host) for decoy in decoys[:1]]

    def _compare_tunnels(self, pairs: dict[ProxyRequest, ProxyRequest]) -> None:
        peers = {each: self.client.tunnel_peer(each) for each in (*pairs.values(), *pairs)}
        said = grab_banners(peers, self.client.timeout)
        for request, control in pairs.items():
            kind, reason = compare(said[request], said[control])
            is_reached = kind is ObservationKind.REACHED
            self._tunnels[request] = ObservationKind.RELAYED if is_reached else kind, reason

    def _look_into(self, tunnels: Iterable[ProxyRequest]) -> None:
        """A proxy that ends TLS itself says 200 before it dials, and tells of a failure inside."""
        peers = {request: self.client.tunnel_peer(request) for request in tunnels}
        # Such a proxy never speaks first, so a banner gets little time.
        for request, replies in grab_banners(peers, self.client.timeout / 10).items():
            voice = self._heard[request].server
            for reply in replies:
                if is_proxy_error(reply) or (reply.is_upstream_failure and reply.server == voice):
                    reason = f"The proxy opened a tunnel, then gave its own {describe(reply)}."
                    self._tunnels[request] = ObservationKind.SILENT, reason

    def _ask(self, asked: list[tuple[Question, ProxyRequest]]) -> None:
        self._scheduler.ask_all(request for _, request in asked)
        controls = {
            request: found
            for question, request in asked
            if request in self._heard and (found := self._controls(question, request))
        }
        self._scheduler.ask_all(each for found in controls.values() for each in found)
        self._scheduler.ask_all(
            self._unresolvable(request)
            for question, request in asked
            if question.blank.name and request in controls and self._seems_admitted(request)
        )

        def is_open(request: ProxyRequest) -> bool:
            return self._heard.get(request, OUT_OF_TIME).kind is ReplyKind.TUNNEL

        self._compare_tunnels(
            {
                request: control
                for request, found in controls.items()
                if is_open(request) and (control := next(filter(is_open, found), None))
            }
        )
        self._look_into(
            request
            for question, request in asked
            if question.purpose is Purpose.ALLOWED and is_open(request)
            if self._tunnels.get(request, _OPENED)[0] is ObservationKind.RELAYED
        )

    def ask(self, questions: Iterable[Question]) -> None:
        """By every method."""
        self._ask([(each, request) for each in questions for request in self._requests(each)])

    def ask_respelled(self, questions: Iterable[Question]) -> None:
        """By the methods that refused the host as it is usually written, unless one relayed it."""
        self._ask(
            [
                (question, request._replace(host=question.host))
                for question in questions
                if not self.is_met(usual := question._replace(host=question.blank.host))
                for request, (kind, _) in self.outcomes(usual)
                if kind in REFUSALS
            ]
        )

    def ask_until_met(self, questions: list[Question]) -> None:
        """Each by one method after another, until one works."""
        for method in self.client.methods:
            unmet = [(q, self._requests(q)) for q in questions if not self.is_met(q)]
            self._ask(
                [(q, each) for q, requests in unmet for each in requests if each.method == method]
            )

    def is_met(self, question: Question) -> bool:
        return any(kind is ObservationKind.RELAYED for _, (kind, _) in self.outcomes(question))

    def is_refused(self, question: Question) -> bool:
        """Whether the filter stopped it by some method."""
        return any(kind in REFUSALS for _, (kind, _) in self.outcomes(question))

    def is_selective(self, question: Question, request: ProxyRequest) -> bool:
        """Whether it refused a control, so that some rule must single out this host."""
        return any(map(self._refuses, self._controls(question, request)))

    def _judge_relay(self, question: Question, request: ProxyRequest) -> Outcome:
        reply = self._heard[request]
        controls = [
            self._heard.get(each, OUT_OF_TIME) for each in self._controls(question, request)
        ]
        if reply.kind is ReplyKind.TUNNEL:
            return self._tunnels.get(request, _OPENED)
        alike = (c for c in controls if c.kind is reply.kind and c.identity == reply.identity)
        control = next(alike, controls[0] if controls else None)
        if request.method == SOCKS5_UDP:
            return judge_datagram(reply, control)
        return judge_page(reply, control, self._connect_reply(request))

    def _against_made_up_name(
        self, question: Question, request: ProxyRequest, outcome: Outcome
    ) -> Outcome:
        """A name that the proxy only tries has still passed its filter, if others do not."""
        kind = outcome[0]
        if request.method == SOCKS5_UDP or kind not in (*_TRIED, ObservationKind.FAILED):
            return outcome
        control = self._heard.get(self._made_up(request), OUT_OF_TIME)
        if control.kind is ReplyKind.FAILURE:
            return judge_failure(control)
        is_refused = self._refuses(self._made_up(request))
        if is_refused and kind is ObservationKind.SILENT:
            # A proxy that resolves before it filters fails any name that has no address, and the
            # made-up one may have had one: a block page's, or the witness's.
            second = self._heard.get(self._unresolvable(request), OUT_OF_TIME)
            if is_failure(second, Cause.OVERLOAD, Cause.NO_REPLY):
                return judge_failure(second)
            if is_failure(second, Cause.UNREACHABLE):
                control, is_refused = second, False
        reply, cause = self._heard[request], cause_of(control)
        if kind in _TRIED and is_refused:
            reason = f"The proxy refuses a made-up name, and tried this one: {describe(reply)}."
            return ObservationKind.ADMITTED, reason
        if question.purpose is Purpose.NEAR_MISS and kind is ObservationKind.RESET:
            return ObservationKind.ADMITTED, outcome[1]
        if question.is_unresolved and cause is cause_of(reply) is not Cause.OVERLOAD:
            reason = f"The proxy gave {describe(reply)}, as it does for a made-up name."
            return ObservationKind.INDISTINCT, reason
        return outcome

    def outcomes(self, question: Question) -> Iterator[tuple[ProxyRequest, Outcome]]:
        """For each method by which it was asked, or should have been."""
        for request in self._requests(question):
            if request in self._heard:
                outcome = self._settle(request) or self._judge_relay(question, request)
                if question.blank.name and question.purpose is not Purpose.ALLOWED:
                    outcome = self._against_made_up_name(question, request, outcome)
                yield request, outcome
            elif self._scheduler.limit:
                yield request, (ObservationKind.FAILED, self._scheduler.limit)
