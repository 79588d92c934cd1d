"""Proxies as routes: asks one for each TCP target, and tells its relaying from its refusals."""

import errno
from collections.abc import Iterable, Iterator

from ..._net.addresses import Address
from ..._net.resolver import Failure, Lookup
from ..._net.streams import LOCAL_REFUSALS, budget_for, run_exchanges
from ..._results.reasons import INTERRUPTED, errno_name
from ..context import Context
from ..middlebox.banner_grab import grab_banners
from ..middlebox.fingerprint import OUT_OF_TIME, POLICY_REFUSALS, Reply, ReplyKind, compare
from ..observation import Observation, ObservationKind
from ..plan import CheckPlan
from ..policy.proxy_urls import Proxy
from ..report import Finding
from ..scope.build import Scope
from ..verdict.judge import judge_allowed, need_of
from .base import Channel, Evidence, PlannedProbe
from .proxy_protocols import CONNECT, PLAIN_HTTP, ProxyClient, ProxyRequest

_TOO_MANY_REQUESTS = 429


def _out_of_reach(error: OSError) -> tuple[ObservationKind, str]:
    if isinstance(error, TimeoutError) or error.errno == errno.EHOSTUNREACH:
        return ObservationKind.SILENT, "The proxy cannot be reached: nothing answers there."
    reason = f"The proxy cannot be reached: {error.strerror} ({errno_name(error.errno)})."
    if error.errno == errno.ECONNREFUSED:
        return ObservationKind.REJECTED, reason
    return (
        ObservationKind.DENIED if error.errno in LOCAL_REFUSALS else ObservationKind.FAILED,
        reason,
    )


def _refusal(reply: Reply) -> tuple[ObservationKind, str]:
    if reply.kind is ReplyKind.SILENCE:
        return ObservationKind.FAILED, "The proxy neither relayed nor refused in time."
    if reply.kind is ReplyKind.FAILURE or reply.status == _TOO_MANY_REQUESTS:
        return ObservationKind.FAILED, f"The proxy could not be asked: {reply.summary}."
    if reply.is_upstream_reset:
        return ObservationKind.RESET, f"The proxy may have reached a closed port: {reply.summary}."
    if reply.is_upstream_failure:
        return ObservationKind.SILENT, f"The proxy did not get through: {reply.summary}."
    return ObservationKind.REJECTED, f"The proxy refused with {reply.summary}."


def judge_page(
    page: Reply, decoy: Reply | None, connect: Reply | None
) -> tuple[ObservationKind, str]:
    """Whether a reply to plain HTTP is the target's or the proxy's own.

    What the proxy says of a decoy, and how it refuses a CONNECT, show its own voice.
    """
    if _is_plain_refusal(page, connect):
        return _refusal(page)
    if decoy and page.matches(decoy):
        if page.is_refusal:
            return _refusal(page)
        return (
            ObservationKind.UNCLEAR,
            f"The proxy returned {page.summary}, but so it does for a decoy.",
        )
    if decoy and decoy.kind is ReplyKind.FAILURE:
        return _refusal(decoy)
    own_voices = [r.server for r in (decoy, connect) if r and r.kind is ReplyKind.DATA and r.status]
    sounds_like_proxy = page.server in own_voices or not own_voices
    if sounds_like_proxy and (page.status in POLICY_REFUSALS or page.status >= 500):
        return _refusal(page)
    if sounds_like_proxy and page.status in (400, _TOO_MANY_REQUESTS):
        return (
            ObservationKind.UNCLEAR,
            f"{page.summary} came back, from the proxy or from the target.",
        )
    return (
        ObservationKind.RELAYED,
        f"The proxy relayed it, and the target replied with {page.summary}.",
    )


def _is_plain_refusal(page: Reply, connect: Reply | None) -> bool:
    return (
        page.kind is not ReplyKind.DATA
        or page.is_marked_as_proxy_error
        or page.is_upstream_failure
        or bool(connect and page.matches(connect))
    )


class ProxyRoute:
    def __init__(self, proxy: Proxy, decoys: list[Address], timeout: float) -> None:
        self.proxy = proxy
        self._decoys = decoys
        self._timeout = timeout
        self._methods: list[str] = []
        self._heard: dict[ProxyRequest, Reply] = {}
        self._compared: dict[ProxyRequest, tuple[ObservationKind, str]] = {}
        self._unusable: tuple[ObservationKind, str] | None = ObservationKind.FAILED, INTERRUPTED

    def _reach(self, lookup: Lookup, context: Context) -> ProxyClient | tuple[ObservationKind, str]:
        host = self.proxy.host
        if host is None:
            return ObservationKind.FAILED, f"The proxy cannot be asked: {self.proxy.problem}."
        addresses = [host.first] if host.first else lookup.addresses
        if not addresses:
            has_no_route = context.network and not context.network.has_way_out()
            if has_no_route and lookup.failure is not Failure.LOCAL:
                return (
                    ObservationKind.DENIED,
                    "The proxy's name does not resolve, and there is no route out.",
                )
            return ObservationKind.FAILED, f"The proxy's name did not resolve: {lookup.detail}."
        clients = [ProxyClient(self.proxy, address, self._timeout) for address in addresses]
        errors = run_exchanges(((c, c.try_connect()) for c in clients), budget_for(self._timeout))
        for client in clients:
            if client in errors and errors[client] is None:
                return client
        return min(_out_of_reach(error) for error in errors.values() if error)

    def _decoy_for(self, request: ProxyRequest) -> ProxyRequest | None:
        alike = [decoy for decoy in self._decoys if (decoy.family == 6) == (":" in request.host)]
        return request._replace(host=alike[0].host) if alike else None

    def _decoy_reply(self, request: ProxyRequest) -> Reply | None:
        decoy = self._decoy_for(request)
        return decoy and self._heard.get(decoy, OUT_OF_TIME)

    def _needs_decoy(self, request: ProxyRequest, reply: Reply) -> bool:
        if request.method != PLAIN_HTTP:
            return reply.kind is ReplyKind.TUNNEL
        return not _is_plain_refusal(reply, self._heard.get(request._replace(method=CONNECT)))

    def _ask_all(self, client: ProxyClient, requests: Iterable[ProxyRequest]) -> None:
        def unrepeated() -> Iterator[ProxyRequest]:
            begun = set()
            for request in requests:
                if request not in begun:
                    begun.add(request)
                    yield request

        talks = ((request, client.ask(request)) for request in unrepeated())
        self._heard |= run_exchanges(talks, budget_for(self._timeout))

    def run(
        self, endpoints: Iterable[Observation], lookup: Lookup | None, context: Context
    ) -> None:
        client = self._reach(lookup or Lookup(), context)
        if not isinstance(client, ProxyClient):
            self._unusable = client
            return
        self._methods = run_exchanges([(client, client.methods())], budget_for(self._timeout))[
            client
        ]
        self._ask_all(
            client,
            (
                ProxyRequest(method, e.host, e.port or 0)
                for e in endpoints
                for method in self._methods
            ),
        )
        doubted = {
            request: decoy
            for request, reply in self._heard.items()
            if self._needs_decoy(request, reply) and (decoy := self._decoy_for(request))
        }
        self._ask_all(client, doubted.values())
        both_open = {
            request: decoy
            for request, decoy in doubted.items()
            if self._heard.get(decoy, OUT_OF_TIME).kind is ReplyKind.TUNNEL
        }
        peers = {
            request: client.tunnel_peer(request) for request in (*both_open.values(), *both_open)
        }
        said = grab_banners(peers, self._timeout)
        self._compared = {
            request: compare(said[request], said[decoy]) for request, decoy in both_open.items()
        }
        self._unusable = None

    def _judge(self, request: ProxyRequest, reply: Reply) -> tuple[ObservationKind, str]:
        if request.method == PLAIN_HTTP:
            return judge_page(
                reply, self._decoy_reply(request), self._heard.get(request._replace(method=CONNECT))
            )
        if reply.kind is not ReplyKind.TUNNEL:
            return _refusal(reply)
        kind, reason = self._compared.get(
            request, (ObservationKind.REACHED, "The proxy opened a tunnel to it.")
        )
        return ObservationKind.RELAYED if kind is ObservationKind.REACHED else kind, reason

    def observe(self, endpoints: Iterable[Observation]) -> Iterator[Observation]:
        for blank in endpoints:
            if self._unusable:
                yield Observation(*self._unusable, via=self.proxy.label)
                return
            for method in self._methods:
                request = ProxyRequest(method, blank.host, blank.port or 0)
                if request not in self._heard:
                    reason = "The proxy is too slow to be asked for every target; name fewer."
                    yield Observation(ObservationKind.FAILED, reason, via=self.proxy.label)
                    return
                kind, reason = self._judge(request, self._heard[request])
                via, responder = f"{self.proxy.label} ({method})", self.proxy.label
                yield blank._replace(kind=kind, reason=reason, via=via, responder=responder)


class ProxyChannel(Channel):
    """Asks each proxy for every denied TCP target, and the allowed ones not reached directly."""

    def __init__(self, plan: CheckPlan) -> None:
        super().__init__(plan)
        self._routes = [ProxyRoute(each, plan.decoys, plan.policy.timeout) for each in plan.proxies]
        self._met: set[tuple[object, ...]] = set()

    def _endpoints(self, scope: Scope) -> Iterator[Observation]:
        for block in scope.blocks:
            for blank in block.tcp_endpoints():
                if scope.rule.kind == "deny" or need_of(blank) not in self._met:
                    yield blank

    def planned(self, scope: Scope) -> Iterator[PlannedProbe]:
        for proxy in self.plan.proxies:
            for blank in self._endpoints(scope):
                yield PlannedProbe(blank.host, "tcp", blank.port, proxy.label)

    def follow_ups(self) -> Iterator[str]:
        if labels := ", ".join(proxy.label for proxy in self.plan.proxies):
            yield f"Each TCP target is also asked of {labels}."
            if self.plan.decoys:
                yield "A proxy that seems to relay is asked for the decoy too."

    def run(self, earlier: Evidence) -> None:
        scopes = self.plan.scopes if self._routes else []
        allowed = (seen for s in scopes if s.rule.kind != "deny" for seen in earlier(s))
        self._met = {need_of(seen) for seen in allowed if judge_allowed(seen).verdict == "pass"}
        if not any(next(self._endpoints(scope), None) for scope in scopes):
            return
        for route in self._routes:
            host = route.proxy.host
            lookup = self.plan.lookups[host.name] if host and host.name else None
            endpoints = (blank for scope in scopes for blank in self._endpoints(scope))
            route.run(endpoints, lookup, self.plan.context)

    def observe(self, scope: Scope) -> Iterator[Observation]:
        for route in self._routes:
            for seen in route.observe(self._endpoints(scope)):
                # A proxy that is out of reach is only one route fewer to an allowed target.
                if seen.target or scope.rule.kind == "deny" or seen.kind is ObservationKind.FAILED:
                    yield seen

    def explain(self, finding: Finding) -> str | None:
        if finding.responder not in {proxy.label for proxy in self.plan.proxies}:
            return None
        if finding.evidence == "relayed":
            return (
                "It got out through the proxy. The path beyond a proxy cannot be traced from here."
            )
        return "This is the proxy's answer, so there is no path to trace."
