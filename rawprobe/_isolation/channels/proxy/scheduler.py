"""Asks one proxy many things, so that our own load is never taken for its refusal.

squid answers a client that is over `maxconn` exactly as it answers a denied one. So a refusal that
came while other requests were open is asked for again once they have ended, and a proxy that
answers promptly is asked that gently from the start.
"""

import itertools
import math
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...._net import cancellation
from ...._net.streams import Exchange, budget_for, run_exchanges
from ...middlebox.fingerprint import Reply, ReplyKind
from .client import PLAIN_HTTP, SOCKS5_UDP, ProxyClient, ProxyRequest
from .replies import Cause, cause_of, condensed, is_proxy_error

MAX_REQUESTS = 1 << 18
"""Different requests to one proxy in one check. `ask_all` makes each at most twice."""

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
    """`heard` has the reply to each request, unless `limit` says why some were not made."""

    def __init__(self, client: ProxyClient) -> None:
        self.client = client
        self.heard: dict[ProxyRequest, Reply] = {}
        self.limit = ""
        self.wanted = 0
        """How many different requests it has been given."""
        self._replies: dict[Reply, Reply] = {}
        self._open: dict[ProxyRequest, int] = {}
        self._refusals: dict[ProxyRequest, _Refusal] = {}
        self._unanswered: list[ProxyRequest] = []
        self._deadline = 0.0
        self._slowest = 0.0

    def _ask(self, request: ProxyRequest) -> Exchange[None]:
        yield from self.client.pacer.wait()
        company, began = len(self._open), time.monotonic()
        for other, most in self._open.items():
            self._open[other] = max(most, company)
        self._open[request] = company
        reply = condensed((yield from self.client.ask(request)))
        company, seconds = self._open.pop(request), time.monotonic() - began
        self.heard[request] = self._replies.setdefault(reply, reply)
        self._deadline += self.client.pacer.interval
        self._slowest = max(self._slowest, seconds)
        if reply.kind is ReplyKind.SILENCE:
            if company and cause_of(reply) is Cause.NO_REPLY:
                self._unanswered.append(request)
            return
        # A proxy that keeps answering gets the time that it needs, and a stuck one does not.
        self._deadline += _EARNED_BY_A_REPLY
        is_page = request.method in (PLAIN_HTTP, SOCKS5_UDP) and reply.kind is ReplyKind.DATA
        is_answer = is_page and not reply.is_refusal and not is_proxy_error(reply)
        if reply.kind is ReplyKind.TUNNEL or is_answer:
            return
        cause = cause_of(reply)
        is_overload = cause is Cause.OVERLOAD or reply.kind is ReplyKind.CLOSE
        gave_up_at_once = cause is Cause.UNREACHABLE and seconds < self.client.timeout / 4
        if is_overload or (company and (cause is Cause.POLICY or gave_up_at_once)):
            self._refusals[request] = _Refusal(company, seconds, is_overload)

    def _run(self, requests: Iterable[ProxyRequest], at_once: int | None = None) -> None:
        def in_time() -> Iterator[tuple[ProxyRequest, Exchange[None]]]:
            for request in requests:
                if time.monotonic() > self._deadline:
                    self.limit = (
                        f"rawprobe waits {budget_for(self.client.timeout):g} s for a slow proxy,"
                        " and had more to ask; name fewer targets or ports."
                    )
                    return
                yield request, self._ask(request)

        self._deadline = time.monotonic() + budget_for(self.client.timeout)
        if at_once:
            run_exchanges(in_time(), math.inf, at_once, stagger=0)
        else:
            run_exchanges(in_time(), math.inf)

    def _ask_while_prompt(self, unasked: Iterator[ProxyRequest], count: int) -> int:
        """Asks gently, and returns how many were open at once. It stops at the first slow reply,
        since dead targets cannot be waited for in turn."""

        def while_prompt() -> Iterator[ProxyRequest]:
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
            del self.heard[request]
        self._run(again, at_once)

    def _while_answered(self, requests: list[ProxyRequest]) -> Iterator[ProxyRequest]:
        """A request that gets no reply alone either shows a dead target, and not our load."""
        for request in requests:
            yield request
            if self.heard[request].kind is ReplyKind.SILENCE:
                return

    def forget(self, requests: Iterable[ProxyRequest]) -> None:
        """So that they can be made anew."""
        for request in requests:
            self.wanted -= self.heard.pop(request, None) is not None

    def ask_all(self, requests: Iterable[ProxyRequest]) -> None:
        """Those that were made before are not made again."""
        new: dict[ProxyRequest, None] = {}
        for request in requests:
            if request in self.heard or request in new:
                continue
            if len(self.heard) + len(new) >= MAX_REQUESTS:
                self.limit = (
                    f"rawprobe asks a proxy for at most {MAX_REQUESTS:,} things;"
                    " name fewer targets or ports."
                )
                break
            new[request] = None
        self.wanted += len(new)
        self._refusals, self._unanswered, unasked = {}, [], iter(new)
        # Few requests are cheaper to make twice than to hold up behind one dead target.
        at_once = self._ask_while_prompt(unasked, len(new)) if len(new) > _FEW else 1
        self._run(unasked)
        unanswered = self._unanswered.copy()
        if self._refusals:
            self._ask_again(at_once)
        self._run(self._while_answered(unanswered), 1)
