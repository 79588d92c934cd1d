"""One proxy as a route: asks it each question beside its control, and reads the replies."""

from collections.abc import Iterable, Iterator

from ...middlebox.banner_grab import compare_peers, grab_banners
from ...middlebox.fingerprint import OUT_OF_TIME, POLICY_REFUSALS, Reply, ReplyKind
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
MAX_CONFIRMATIONS, _STEADY_ROUNDS = 8, 2
_Asked = list[tuple[Question, ProxyRequest]]


def _is_datagram(request: ProxyRequest, reply: Reply) -> bool:
    """Whether it came through the relay. The proxy's refusals are marked."""
    return (
        request.method == SOCKS5_UDP and reply.kind is ReplyKind.DATA and not is_proxy_error(reply)
    )


def _is_judged_by_name(question: Question, request: ProxyRequest) -> bool:
    is_denied = question.purpose is not Purpose.ALLOWED
    return is_denied and bool(question.blank.name) and request.method != SOCKS5_UDP


class ProxyRoute:
    def __init__(self, client: ProxyClient, plan: CheckPlan) -> None:
        self.client = client
        self._plan = plan
        self._scheduler = Scheduler(client)
        self._heard = self._scheduler.heard
        self._tunnels: dict[ProxyRequest, Outcome] = {}
        """What talking through a tunnel showed."""
        self._unlabelled_refusals: dict[object, Reply] = {}
        self._unsteady: set[ProxyRequest] = set()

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

    def _outcome(self, question: Question, request: ProxyRequest) -> Outcome:
        return self._settle(request) or self._judge_relay(question, request)

    def _seems_admitted(self, question: Question, request: ProxyRequest) -> bool:
        """Whether the proxy got nowhere with a name, while it refuses the made-up one."""
        if not _is_judged_by_name(question, request) or request not in self._heard:
            return False
        is_tried = self._outcome(question, request)[0] is ObservationKind.SILENT
        return is_tried and self._refuses(self._made_up(request))

    def _connect_reply(self, request: ProxyRequest) -> Reply | None:
        """The voice to hold a page against. squid passes on a parent proxy's refusals, and after
        a few takes the parent for dead. So the same one may have come only for other hosts."""
        own = self._heard.get(request._replace(method=CONNECT))
        if own and is_proxy_error(own):
            return self._unlabelled_refusals.get(self._heard[request].identity, own)
        return own

    def _hear(self, requests: Iterable[ProxyRequest]) -> None:
        self._scheduler.ask_all(requests)
        for request, reply in self._heard.items():
            is_refusal = request.method == CONNECT and reply.status in POLICY_REFUSALS
            if is_refusal and not is_proxy_error(reply):
                self._unlabelled_refusals[reply.identity] = reply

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
        for request, (kind, reason) in compare_peers(pairs, peers, self.client.timeout).items():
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

    def _hear_with_controls(self, asked: _Asked) -> dict[ProxyRequest, list[ProxyRequest]]:
        self._hear(request for _, request in asked)
        controls = {
            request: found
            for question, request in asked
            if request in self._heard and (found := self._controls(question, request))
        }
        self._hear(each for found in controls.values() for each in found)
        return controls

    def _seemingly_admitted(self, asked: _Asked) -> _Asked:
        return [each for each in asked if self._seems_admitted(*each)]

    def _confirm(self, admitted: _Asked) -> None:
        """A proxy whose parent comes and goes fails one name and refuses the next. So these are
        asked again, with the made-up name after them, until the replies stay the same."""
        steady = 0
        for _ in range(MAX_CONFIRMATIONS):
            self._scheduler.forget(r for _, each in admitted for r in (each, self._made_up(each)))
            self._hear_with_controls(admitted)
            still = self._seemingly_admitted(admitted)
            admitted, steady = still, steady + 1 if len(still) == len(admitted) else 0
            if not admitted or steady == _STEADY_ROUNDS:
                break
        else:
            self._unsteady.update(request for _, request in admitted)
        self._hear(self._unresolvable(request) for _, request in admitted)

    def _ask(self, asked: _Asked) -> None:
        controls = self._hear_with_controls(asked)
        if admitted := self._seemingly_admitted(asked):
            self._confirm(admitted)
            controls = self._hear_with_controls(asked)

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
        if kind not in (*_TRIED, ObservationKind.FAILED):
            return outcome
        control = self._heard.get(self._made_up(request), OUT_OF_TIME)
        if control.kind is ReplyKind.FAILURE:
            return judge_failure(control)
        is_refused = self._refuses(self._made_up(request))
        if is_refused and kind is ObservationKind.SILENT:
            if request in self._unsteady:
                return (
                    ObservationKind.UNCLEAR,
                    "The proxy fails and refuses the same names by turns.",
                )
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
            reason = f"The proxy tried it, and the port was closed: {describe(reply)}."
            return ObservationKind.ADMITTED, reason
        if question.is_unresolved and cause is cause_of(reply) is not Cause.OVERLOAD:
            reason = f"The proxy gave {describe(reply)}, as it does for a made-up name."
            return ObservationKind.INDISTINCT, reason
        return outcome

    def outcomes(self, question: Question) -> Iterator[tuple[ProxyRequest, Outcome]]:
        """For each method by which it was asked, or should have been."""
        for request in self._requests(question):
            if request in self._heard:
                outcome = self._outcome(question, request)
                if _is_judged_by_name(question, request):
                    outcome = self._against_made_up_name(question, request, outcome)
                yield request, outcome
            elif self._scheduler.limit:
                yield request, (ObservationKind.FAILED, self._scheduler.limit)
