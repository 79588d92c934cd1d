"""Proxies as routes: asks one for each TCP target, and tells its relaying from its refusals."""

import errno
from collections.abc import Iterable, Iterator

from ..._net.addresses import Address
from ..._net.resolver import Failure, Lookup
from ..._net.streams import LOCAL_REFUSALS, budget_for, converse
from ..._results.reasons import INTERRUPTED, errno_name
from ..context import Context
from ..middlebox.banner_grab import interview
from ..middlebox.fingerprint import OUT_OF_TIME, POLICY_REFUSALS, Heard, Reply, compare
from ..observation import Observation, Sign
from ..policy.proxy_urls import Proxy
from .proxy_protocols import CONNECT, PLAIN_HTTP, Ask, ProxyClient

_TOO_MANY_REQUESTS = 429


def _out_of_reach(error: OSError) -> tuple[Sign, str]:
    if isinstance(error, TimeoutError) or error.errno == errno.EHOSTUNREACH:
        return Sign.SILENT, "The proxy cannot be reached: nothing answers there."
    reason = f"The proxy cannot be reached: {error.strerror} ({errno_name(error.errno)})."
    if error.errno == errno.ECONNREFUSED:
        return Sign.REJECTED, reason
    return Sign.DENIED if error.errno in LOCAL_REFUSALS else Sign.FAILED, reason


def _refusal(reply: Reply) -> tuple[Sign, str]:
    if reply.heard is Heard.SILENCE:
        return Sign.FAILED, "The proxy neither relayed nor refused in time."
    if reply.heard is Heard.FAILURE or reply.status == _TOO_MANY_REQUESTS:
        return Sign.FAILED, f"The proxy could not be asked: {reply.summary}."
    if reply.is_upstream_reset:
        return Sign.RESET, f"The proxy may have reached a closed port: {reply.summary}."
    if reply.is_upstream_failure:
        return Sign.SILENT, f"The proxy did not get through: {reply.summary}."
    return Sign.REJECTED, f"The proxy refused with {reply.summary}."


def judge_page(page: Reply, decoy: Reply | None, connect: Reply | None) -> tuple[Sign, str]:
    """Whether a reply to plain HTTP is the target's or the proxy's own.

    What the proxy says of a decoy, and how it refuses a CONNECT, show its own voice.
    """
    if _is_plain_refusal(page, connect):
        return _refusal(page)
    if decoy and page.matches(decoy):
        if page.is_refusal:
            return _refusal(page)
        return Sign.UNCLEAR, f"The proxy returned {page.summary}, but so it does for a decoy."
    if decoy and decoy.heard is Heard.FAILURE:
        return _refusal(decoy)
    own_voices = [r.server for r in (decoy, connect) if r and r.heard is Heard.DATA and r.status]
    sounds_like_proxy = page.server in own_voices or not own_voices
    if sounds_like_proxy and (page.status in POLICY_REFUSALS or page.status >= 500):
        return _refusal(page)
    if sounds_like_proxy and page.status in (400, _TOO_MANY_REQUESTS):
        return Sign.UNCLEAR, f"{page.summary} came back, from the proxy or from the target."
    return Sign.RELAYED, f"The proxy relayed it, and the target replied with {page.summary}."


def _is_plain_refusal(page: Reply, connect: Reply | None) -> bool:
    return (
        page.heard is not Heard.DATA
        or page.is_marked_as_proxy_error
        or page.is_upstream_failure
        or bool(connect and page.matches(connect))
    )


class ProxyRoute:
    def __init__(self, proxy: Proxy, decoys: list[Address], timeout: float) -> None:
        self.proxy = proxy
        self._decoys = decoys
        self._timeout = timeout
        self._ways: list[str] = []
        self._heard: dict[Ask, Reply] = {}
        self._compared: dict[Ask, tuple[Sign, str]] = {}
        self._unusable: tuple[Sign, str] | None = Sign.FAILED, INTERRUPTED

    def _reach(self, lookup: Lookup, context: Context) -> ProxyClient | tuple[Sign, str]:
        host = self.proxy.host
        if host is None:
            return Sign.FAILED, f"The proxy cannot be asked: {self.proxy.problem}."
        addresses = [host.first] if host.first else lookup.addresses
        if not addresses:
            has_no_route = context.network and not context.network.has_way_out()
            if has_no_route and lookup.failure is not Failure.LOCAL:
                return Sign.DENIED, "The proxy's name does not resolve, and there is no route out."
            return Sign.FAILED, f"The proxy's name did not resolve: {lookup.detail}."
        clients = [ProxyClient(self.proxy, address, self._timeout) for address in addresses]
        errors = converse(((c, c.knock()) for c in clients), budget_for(self._timeout))
        for client in clients:
            if client in errors and errors[client] is None:
                return client
        return min(_out_of_reach(error) for error in errors.values() if error)

    def _decoy_for(self, ask: Ask) -> Ask | None:
        alike = [decoy for decoy in self._decoys if (decoy.family == 6) == (":" in ask.host)]
        return ask._replace(host=alike[0].host) if alike else None

    def _decoy_reply(self, ask: Ask) -> Reply | None:
        decoy = self._decoy_for(ask)
        return decoy and self._heard.get(decoy, OUT_OF_TIME)

    def _needs_decoy(self, ask: Ask, reply: Reply) -> bool:
        if ask.way != PLAIN_HTTP:
            return reply.heard is Heard.TUNNEL
        return not _is_plain_refusal(reply, self._heard.get(ask._replace(way=CONNECT)))

    def _ask_all(self, client: ProxyClient, asks: Iterable[Ask]) -> None:
        def unrepeated() -> Iterator[Ask]:
            begun = set()
            for ask in asks:
                if ask not in begun:
                    begun.add(ask)
                    yield ask

        talks = ((ask, client.ask(ask)) for ask in unrepeated())
        self._heard |= converse(talks, budget_for(self._timeout))

    def run(
        self, endpoints: Iterable[Observation], lookup: Lookup | None, context: Context
    ) -> None:
        client = self._reach(lookup or Lookup(), context)
        if not isinstance(client, ProxyClient):
            self._unusable = client
            return
        self._ways = converse([(client, client.ways())], budget_for(self._timeout))[client]
        self._ask_all(
            client, (Ask(way, e.host, e.port or 0) for e in endpoints for way in self._ways)
        )
        doubted = {
            ask: decoy
            for ask, reply in self._heard.items()
            if self._needs_decoy(ask, reply) and (decoy := self._decoy_for(ask))
        }
        self._ask_all(client, doubted.values())
        both_open = {
            ask: decoy
            for ask, decoy in doubted.items()
            if self._heard.get(decoy, OUT_OF_TIME).heard is Heard.TUNNEL
        }
        peers = {ask: client.tunnel_peer(ask) for ask in (*both_open.values(), *both_open)}
        said = interview(peers, self._timeout)
        self._compared = {ask: compare(said[ask], said[decoy]) for ask, decoy in both_open.items()}
        self._unusable = None

    def _judge(self, ask: Ask, reply: Reply) -> tuple[Sign, str]:
        if ask.way == PLAIN_HTTP:
            return judge_page(
                reply, self._decoy_reply(ask), self._heard.get(ask._replace(way=CONNECT))
            )
        if reply.heard is not Heard.TUNNEL:
            return _refusal(reply)
        sign, reason = self._compared.get(ask, (Sign.REACHED, "The proxy opened a tunnel to it."))
        return Sign.RELAYED if sign is Sign.REACHED else sign, reason

    def observe(self, endpoints: Iterable[Observation]) -> Iterator[Observation]:
        for blank in endpoints:
            if self._unusable:
                yield Observation(*self._unusable, via=self.proxy.label)
                return
            for way in self._ways:
                ask = Ask(way, blank.host, blank.port or 0)
                if ask not in self._heard:
                    reason = "The proxy is too slow to be asked for every target; name fewer."
                    yield Observation(Sign.FAILED, reason, via=self.proxy.label)
                    return
                sign, reason = self._judge(ask, self._heard[ask])
                via, responder = f"{self.proxy.label} ({way})", self.proxy.label
                yield blank._replace(sign=sign, reason=reason, via=via, responder=responder)
