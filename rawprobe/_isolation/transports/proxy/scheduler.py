"""Asks one proxy many things, so that our own load is never taken for its refusal.

squid answers a client that is over `maxconn` exactly as it answers a denied one. So a refusal that
came while other requests were open is asked for again once they have ended, and a proxy that
answers promptly is asked that gently from the start.
"""

import itertools
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ...._evidence.replies import Reply, Sign, not_sent
from ...._evidence.requests import Request
from ...._net import cancellation
from ...._net.streams import Exchange, budget_for, run_exchanges
from .client import ProxyClient

MAX_REQUESTS = 1 << 18
"""Requests to one proxy in one check. `ask_all` makes each at most twice."""

# Browsers open six connections to a proxy, so a lower limit on them is rare.
_MOST_AT_ONCE_GENTLY = 6
_MOST_TIME_ALONE = 1.0  # seconds
_FIRST_REQUESTS, _FEW = 8, 64
_EARNED_BY_A_REPLY = 0.01  # seconds
_PAUSE_AFTER_OVERLOAD = 0.25


class _Refusal(NamedTuple):
    """A reply that load might explain."""

    company: int
    """The most requests, other than this one, that were open while it was."""
    seconds: float
    is_overload: bool


def _gentle_width(count: int, seconds_each: float) -> int:
    """One at a time, unless the proxy is so far away that this would take too long."""
    return min(math.ceil(count * seconds_each / _MOST_TIME_ALONE) or 1, _MOST_AT_ONCE_GENTLY)


class Scheduler:
    def __init__(self, client: ProxyClient) -> None:
        self.client = client
        self.wanted = 0
        """How many requests it has been given."""
        self._heard: dict[Request, Reply] = {}
        self._in_hand = 0
        self._replies: dict[Reply, Reply] = {}
        self._open: dict[Request, int] = {}
        self._refusals: dict[Request, _Refusal] = {}
        self._unanswered: list[Request] = []
        self._deadline = 0.0
        self._slowest = 0.0

    def _ask(self, request: Request) -> Exchange[None]:
        yield from self.client.pacer.wait()
        company, began = len(self._open), time.monotonic()
        for other, most in self._open.items():
            self._open[other] = max(most, company)
        self._open[request] = company
        reply = yield from self.client.ask(request)
        company, seconds = self._open.pop(request), time.monotonic() - began
        self._heard[request] = self._replies.setdefault(reply, reply)
        self._deadline += self.client.pacer.interval
        self._slowest = max(self._slowest, seconds)
        if reply.sign in (Sign.STALLED, Sign.SILENCE):
            if company and reply.sign is Sign.STALLED:
                self._unanswered.append(request)
            return
        # A proxy that keeps answering gets the time that it needs, and a stuck one does not.
        self._deadline += _EARNED_BY_A_REPLY
        is_overload = reply.sign in (Sign.NOT_SENT, Sign.HUNG_UP)
        gave_up_at_once = reply.sign is Sign.TRIED and seconds < self.client.timeout / 4
        is_refusal = reply.sign in (Sign.REFUSED, Sign.OTHER) or gave_up_at_once
        if is_overload or (company and is_refusal):
            self._refusals[request] = _Refusal(company, seconds, is_overload)

    def _run(self, requests: Iterable[Request], at_once: int | None = None) -> None:
        def in_time() -> Iterator[tuple[Request, Exchange[None]]]:
            for request in requests:
                if time.monotonic() > self._deadline:
                    return
                yield request, self._ask(request)

        self._deadline = time.monotonic() + budget_for(self.client.timeout)
        if at_once:
            run_exchanges(in_time(), math.inf, at_once, stagger=0)
        else:
            run_exchanges(in_time(), math.inf)

    def _ask_while_prompt(self, unasked: Iterator[Request], count: int) -> int:
        """Asks gently, and returns how many were open at once. It stops at the first slow reply,
        since dead targets cannot be waited for in turn."""

        def while_prompt() -> Iterator[Request]:
            while self._slowest < self.client.timeout / 4 and (request := next(unasked, None)):
                yield request

        self._slowest, began = 0.0, time.monotonic()
        self._run(itertools.islice(while_prompt(), _FIRST_REQUESTS), 1)
        if self._slowest >= self.client.timeout / 4:
            return 1
        # The mean also counts the pauses that a rate imposes.
        seconds_each = min((time.monotonic() - began) / _FIRST_REQUESTS, self._slowest)
        at_once = _gentle_width(count, seconds_each)
        self._run(while_prompt(), at_once)
        return at_once

    def _ask_again(self, at_once: int) -> None:
        refusals = self._refusals
        seconds_each = sorted(each.seconds for each in refusals.values())[len(refusals) // 2]
        at_once = max(at_once, _gentle_width(len(refusals), seconds_each))
        again = [r for r, each in refusals.items() if each.is_overload or each.company >= at_once]
        if any(each.is_overload for each in refusals.values()):
            cancellation.sleep(_PAUSE_AFTER_OVERLOAD)
        for request in again:
            del self._heard[request]
        self._run(again, at_once)

    def _while_answered(self, requests: list[Request]) -> Iterator[Request]:
        """A request that gets no reply alone either shows a dead target, and not our load."""
        for request in requests:
            yield request
            if self._heard[request].sign is Sign.STALLED:
                return

    @property
    def done(self) -> int:
        return self.wanted - self._in_hand + len(self._heard)

    def ask_all(self, requests: Sequence[Request]) -> dict[Request, Reply]:
        within = requests[: MAX_REQUESTS - self.wanted]
        self.wanted += len(within)
        self._heard, self._in_hand, self._refusals, self._unanswered = {}, len(within), {}, []
        unasked = iter(within)
        # Few requests are cheaper to make twice than to hold up behind one dead target.
        at_once = self._ask_while_prompt(unasked, len(within)) if len(within) > _FEW else 1
        self._run(unasked)
        unanswered = self._unanswered.copy()
        if self._refusals:
            self._ask_again(at_once)
        self._run(self._while_answered(unanswered), 1)
        too_many = not_sent("too-many-requests", code=MAX_REQUESTS)
        too_slow = not_sent("slow-proxy", code=round(budget_for(self.client.timeout)))
        return dict.fromkeys(requests, too_many) | dict.fromkeys(within, too_slow) | self._heard
