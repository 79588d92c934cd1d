"""First contact with each proxy: whether it is up, at which address, and what it speaks."""

import contextlib
import errno
import math

from ...._net import cancellation
from ...._net.resolver import Failure, Lookup, max_wait
from ...._net.streams import LOCAL_REFUSALS, Exchange, Pacer, Stream, run_exchanges
from ...._policy.proxy_urls import Proxy
from ...._results.reasons import errno_name
from ...observation import ObservationKind
from ...plan import CheckPlan
from .client import HTTP_METHODS, SOCKS_METHODS, ProxyClient
from .replies import Outcome

TRIES = 2
_PAUSE = 0.25
# A SOCKS5 greeting whose last four "methods" also end an HTTP head, so either kind answers at once.
_SOCKS_GREETING = b"\x05\x05\x00\r\n\r\n"
_HTTP_GREETING = b"OPTIONS * HTTP/1.0\r\n\r\n"


def _out_of_reach(error: OSError) -> Outcome:
    if isinstance(error, TimeoutError) or error.errno == errno.EHOSTUNREACH:
        return ObservationKind.SILENT, "The proxy cannot be reached: nothing answers there."
    reason = f"The proxy cannot be reached: {error.strerror} ({errno_name(error.errno)})."
    if error.errno in (errno.ECONNREFUSED, errno.ENOENT):
        return ObservationKind.REJECTED, reason
    is_local = error.errno in LOCAL_REFUSALS
    return ObservationKind.DENIED if is_local else ObservationKind.FAILED, reason


def _without_address(proxy: Proxy, lookup: Lookup, plan: CheckPlan) -> Outcome:
    if proxy.host is None:
        return ObservationKind.FAILED, f"The proxy cannot be asked: {proxy.problem}."
    network = plan.context.network
    if network and not network.has_way_out() and lookup.failure is not Failure.LOCAL:
        reason = "The proxy's name does not resolve, and there is no route out."
        return ObservationKind.DENIED, reason
    return ObservationKind.FAILED, f"The proxy's name did not resolve: {lookup.detail}."


def _greet(client: ProxyClient) -> Exchange[ProxyClient | Outcome]:
    """It gets the methods of its scheme, and the others if its port speaks them too."""
    is_socks, opening = client.proxy.is_socks, b""
    yield from client.pacer.wait()
    with Stream(max_wait(client.timeout)) as stream:
        try:
            yield from client.connect(stream)
        except OSError as error:
            return _out_of_reach(error)
        if client.proxy.scheme != "https":
            with contextlib.suppress(OSError):
                yield from stream.send(_HTTP_GREETING if is_socks else _SOCKS_GREETING)
                opening = (yield from stream.receive_within(client.timeout)) or b""
    if opening.startswith(b"HTTP/" if is_socks else b"\x05"):
        return client._replace(methods=HTTP_METHODS + SOCKS_METHODS)
    return client._replace(methods=SOCKS_METHODS if is_socks else HTTP_METHODS)


def contact_proxies(plan: CheckPlan) -> dict[Proxy, ProxyClient | Outcome]:
    """A client for each proxy that is up, and for each other one why it cannot be asked."""
    timeout, pacer = plan.policy.timeout, Pacer(plan.policy.rate)
    found: dict[Proxy, ProxyClient | Outcome] = {}
    untried: dict[Proxy, list[ProxyClient]] = {}
    for proxy in plan.proxies:
        host = proxy.host
        lookup = plan.lookups[host.name] if host and host.name else Lookup()
        if addresses := [host.first] if host and host.first else lookup.addresses:
            untried[proxy] = [ProxyClient(proxy, each, timeout, pacer) for each in addresses]
        else:
            found[proxy] = _without_address(proxy, lookup, plan)
    for tries_left in reversed(range(TRIES)):
        greetings = ((each, _greet(each)) for clients in untried.values() for each in clients)
        greeted = run_exchanges(greetings, math.inf)
        for proxy, clients in list(untried.items()):
            results = [greeted[client] for client in clients]
            working = next((each for each in results if isinstance(each, ProxyClient)), None)
            found[proxy] = best = working or min(results)
            # A full backlog, a restart or a lost packet passes; this machine's refusal does not.
            if working or best[0] is ObservationKind.DENIED:
                del untried[proxy]
        if untried and tries_left:
            cancellation.sleep(_PAUSE)
    return {proxy: found[proxy] for proxy in plan.proxies}
