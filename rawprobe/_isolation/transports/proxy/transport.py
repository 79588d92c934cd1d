"""Requests to proxies, and conversations through their tunnels."""

from collections.abc import Iterator, Sequence

from ...._evidence.replies import Reply
from ...._evidence.requests import HTTP_METHODS, SOCKS_METHODS, Request
from ...._policy.proxy_urls import Proxy
from ...plan.check_plan import CheckPlan
from ..stream import StreamTransport
from .client import ProxyClient
from .contact import contact_proxies
from .scheduler import Scheduler


class ProxyTransport:
    def __init__(self, plan: CheckPlan) -> None:
        self._plan = plan
        self._schedulers: dict[Proxy, Scheduler] = {}

    def contact(self, proxies: Sequence[Proxy]) -> dict[Proxy, tuple[str, ...] | Reply]:
        """The methods that each speaks, or why it cannot be asked. It must come before `send`."""
        if self._plan.is_dry_run:
            return {p: HTTP_METHODS + SOCKS_METHODS * (p.scheme != "https") for p in proxies}
        found = contact_proxies(self._plan, proxies)
        self._schedulers |= {
            p: Scheduler(c) for p, c in found.items() if isinstance(c, ProxyClient)
        }
        return {p: each if isinstance(each, Reply) else each.methods for p, each in found.items()}

    def send(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Reply]]:
        for proxy, scheduler in self._schedulers.items():
            client, own = scheduler.client, [r for r in requests if r.route.proxy == proxy]
            yield from scheduler.ask_all([each for each in own if each.asks_proxy]).items()
            tunnels = StreamTransport(client.timeout, client.pacer, client.dial)
            yield from tunnels.send([each for each in own if each.is_conversation])

    def progress(self) -> tuple[int, int]:
        each = self._schedulers.values()
        return sum(scheduler.done for scheduler in each), sum(s.wanted for s in each)
