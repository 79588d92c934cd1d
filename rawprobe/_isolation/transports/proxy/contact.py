"""First contact with each proxy: whether it is up, at which address, and what it speaks."""

import contextlib
import errno
import math
from collections.abc import Sequence

from ...._evidence.replies import Reply, Sign, kernel_refusal, not_sent
from ...._evidence.requests import HTTP_METHODS, SOCKS4, SOCKS_METHODS
from ...._net import cancellation
from ...._net.resolver import Failure, Lookup, max_wait
from ...._net.streams import LOCAL_REFUSALS, Exchange, Pacer, Stream, run_exchanges
from ...._policy.proxy_urls import Proxy
from ...plan.check_plan import CheckPlan
from .client import ProxyClient

TRIES = 2
_PAUSE = 0.25
# A SOCKS5 greeting whose last four "methods" also end an HTTP head, so either kind answers at once.
_SOCKS_GREETING = b"\x05\x05\x00\r\n\r\n"
_HTTP_GREETING = b"OPTIONS * HTTP/1.0\r\n\r\n"


def _out_of_reach(error: OSError) -> Reply:
    """Where this machine's kernel refuses, the proxy is no way out, whenever it starts."""
    code = error.errno or errno.ETIMEDOUT
    if code in LOCAL_REFUSALS:
        return kernel_refusal("proxy-unreachable", code)
    is_down = code in (errno.ETIMEDOUT, errno.EHOSTUNREACH, errno.ECONNREFUSED, errno.ENOENT)
    return not_sent("proxy-down" if is_down else "proxy-unreachable", code=code)


def _without_address(proxy: Proxy, lookup: Lookup, plan: CheckPlan) -> Reply:
    if proxy.host is None:
        return not_sent("proxy-url", proxy.problem)
    network = plan.context.network
    if network and not network.has_way_out() and lookup.failure is not Failure.LOCAL:
        return kernel_refusal("proxy-cut-off")
    return not_sent("proxy-unresolved", lookup.detail)


def _greet(client: ProxyClient) -> Exchange[ProxyClient | Reply]:
    """It gets the methods of its scheme, and the others if its port speaks them too."""
    scheme, opening = client.proxy.scheme, b""
    speaks_socks5 = client.proxy.socks_versions == (5,)
    yield from client.pacer.wait()
    with Stream(max_wait(client.timeout)) as stream:
        try:
            yield from client.connect(stream)
        except OSError as error:
            return _out_of_reach(error)
        if scheme != "https":
            with contextlib.suppress(OSError):
                yield from stream.send(_HTTP_GREETING if speaks_socks5 else _SOCKS_GREETING)
                opening = (yield from stream.receive_within(client.timeout)) or b""
    speaks_socks5 |= opening.startswith(b"\x05")
    speaks_http = opening.startswith(b"HTTP/") or not client.proxy.is_socks
    methods = HTTP_METHODS * speaks_http + SOCKS_METHODS * speaks_socks5
    return client._replace(methods=methods or (SOCKS4,))


def contact_proxies(plan: CheckPlan, proxies: Sequence[Proxy]) -> dict[Proxy, ProxyClient | Reply]:
    """A client for each proxy that is up, and for each other one why it cannot be asked."""
    timeout, pacer = plan.policy.timeout, Pacer(plan.policy.rate)
    found: dict[Proxy, ProxyClient | Reply] = {}
    untried: dict[Proxy, list[ProxyClient]] = {}
    for proxy in proxies:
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
            working = [each for each in results if isinstance(each, ProxyClient)]
            # A full backlog, a restart or a lost packet passes; this machine's refusal does not.
            unsent = [r for r in results if isinstance(r, Reply) and r.sign is Sign.NOT_SENT]
            found[proxy] = (working or unsent or results)[0]
            if working or not unsent:
                del untried[proxy]
        if untried and tries_left:
            cancellation.sleep(_PAUSE)
    return {proxy: found[proxy] for proxy in proxies}
