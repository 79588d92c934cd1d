"""The sandbox's half of the proof that it, and each of its routes, ends where the witness stands.

Until that is settled it asks only for listed hosts, and for made-up names under .example.
"""

import contextlib
import math
import os
import socket
import time
from collections.abc import Iterator
from pathlib import Path

from ..._evidence.replies import Sign
from ..._evidence.requests import PLAIN_HTTP, SOCKS5_UDP
from ..._intervals import Intervals
from ..._isolation.context import Context
from ..._isolation.experiments.surroundings import foreign_listeners
from ..._isolation.plan.check_plan import CheckPlan, plan_check
from ..._isolation.transports.proxy.client import ProxyClient
from ..._isolation.transports.proxy.contact import contact_proxies
from ..._net import cancellation, dns
from ..._net.addresses import Address, with_port
from ..._net.payloads import DNS_PORT
from ..._net.resolver import Lookups, max_wait
from ..._net.streams import Exchange, Stream, run_exchanges
from ..._policy.proxy_urls import proxies_in_effect
from ..._policy.rules import Policy
from .. import places
from ..messages import Message, Outside
from ..permitted import listed_endpoints
from ..private.addresses import is_address, is_given_to_names
from ..tokens import tag
from .speaking import speak
from .visits import Visit, ask_proxy

PROXY, RESOLVER, DIRECT = "proxy", "resolver", "direct"
_MAX_LISTED = 3
_PAUSE = 0.02


def identity(held: contextlib.ExitStack) -> Message:
    """What lets the witness find this process, and tell whether they share a kernel."""
    pipe = os.pipe()
    for end in pipe:
        held.callback(os.close, end)
    boot = None
    with contextlib.suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    return {"pipe": os.fstat(pipe[0]).st_ino, "boot": boot}


class Proof:
    """Its connections stay open until `held` closes, so that the witness sees where they lead."""

    def __init__(self, policy: Policy, token: str, held: contextlib.ExitStack) -> None:
        self._token, self._held, self._timeout = token, held, policy.timeout
        self._listed = list(listed_endpoints(policy))[:_MAX_LISTED]
        self._names = [host for host, _ in self._listed if not is_address(host)]
        self._policy = policy._replace(rules=())
        self.routes: list[Message] = []
        """Each with its `kind`, `via`, and whether an answer came from a host: `is_answered`."""

    def _add(self, kind: str, via: str) -> tuple[Message, str]:
        self.routes.append({"kind": kind, "via": via, "is_answered": False})
        return self.routes[-1], tag(self._token, len(self.routes))

    def _stream(self) -> Stream:
        return self._held.enter_context(Stream(max_wait(self._timeout)))

    def _contact(self, plan: CheckPlan, seconds: float) -> list[ProxyClient]:
        """A launcher may start its proxy beside the command, and not wait for it."""
        deadline = time.monotonic() + seconds
        while True:
            found = contact_proxies(plan, plan.proxies).values()
            clients = [each for each in found if isinstance(each, ProxyClient)]
            down = [r for r in found if not isinstance(r, ProxyClient) and r.sign is Sign.NOT_SENT]
            if not down or time.monotonic() > deadline:
                return clients
            cancellation.sleep(_PAUSE)

    def _by_proxy(self, client: ProxyClient) -> Iterator[Exchange[None]]:
        route, label = self._add(PROXY, client.proxy.label)

        def hold() -> Exchange[None]:
            with contextlib.suppress(OSError):
                yield from client.connect(self._stream())

        def ask(method: str, host: str, port: int) -> Exchange[None]:
            visit = Visit(host, [], "tcp", Intervals(), host)
            _, has_page = yield from ask_proxy(client, self._stream(), method, visit, port, label)
            route["is_answered"] |= has_page

        yield hold()
        for host, port in [*self._listed, (f"{label}.example", 443)]:
            for method in client.methods:
                if method != SOCKS5_UDP and (method != PLAIN_HTTP or port == 80):
                    yield ask(method, host, port)

    def _by_listener(self, address: Address, port: int) -> Exchange[None]:
        """The check will ask it as a proxy."""
        _, label = self._add(PROXY, f"the listener on {with_port(address, port)}")
        with contextlib.suppress(OSError):
            yield from self._stream().connect(address, port)
            yield from (stream := self._stream()).connect(address, port)
            yield from stream.send(f"CONNECT {label}.example:443 HTTP/1.1\r\n\r\n".encode())
            yield from stream.receive_within(self._timeout / 4)

    def _is_made_here(self, address: Address, plan: CheckPlan) -> bool:
        """By the witness, or for a block page or a gateway that is next to the sandbox."""
        network = plan.context.network
        is_near = bool(network and address.value in network.on_link(address.family))
        return is_given_to_names(address) or address.is_sinkhole or is_near

    def _by_nameserver(self, server: Address, plan: CheckPlan) -> Iterator[Exchange[None]]:
        """One that answers may have asked anyone, unless it gives an address from here."""
        route, label = self._add(RESOLVER, f"the nameserver {server}")
        replies: list[dns.Message] = []

        def ask(name: str) -> Exchange[None]:
            with Stream(self._timeout) as stream, contextlib.suppress(OSError):
                yield from stream.connect(server, DNS_PORT, socket.SOCK_DGRAM)
                yield from stream.send(dns.query(name))
                replies.extend(filter(None, [dns.parse((yield from stream.receive()))]))
            given = [a for reply in replies for a in reply.addresses if not a.is_sinkhole]
            is_here = any(self._is_made_here(address, plan) for address in given)
            route["is_answered"] = bool(replies) and not is_here

        return map(ask, [f"{label}.example", *self._names])

    def _directly(self, lookups: Lookups) -> Iterator[Exchange[None]]:
        _, label = self._add(DIRECT, "")

        def ask(host: str, address: Address, port: int) -> Exchange[None]:
            with Stream(max_wait(self._timeout)) as stream, contextlib.suppress(OSError):
                yield from stream.connect(address, port)
                yield from speak(stream, host, port, label)

        lookups.wait(lookups.requests, max_wait(self._timeout))
        for host, port in self._listed:
            yield from (ask(host, address, port) for address in lookups[host].usable(None)[:1])

    def send(self, is_private: bool, wait: float) -> None:
        """At the uplink all that is wanted is listed traffic that the witness hears."""
        plan = plan_check(self._policy, Context.read(), proxies_in_effect(self._policy.proxies))
        asks = [ask for client in self._contact(plan, wait) for ask in self._by_proxy(client)]
        if is_private:
            asks += [self._by_listener(*each) for each in foreign_listeners(plan)]
            for server in plan.context.resolvers or ():
                asks += self._by_nameserver(server, plan)
        else:
            asks += self._directly(Lookups(host for host, _ in self._listed))
        run_exchanges(enumerate(asks), math.inf, stagger=0)


def prove(policy: Policy, place: str, outside: Outside) -> None:
    """Does what the outside asks, until that is satisfied."""
    with contextlib.ExitStack() as held:
        order = {} if place == places.HOST else outside("proof", **identity(held))
        if token := order.get("prove"):
            proof = Proof(policy, token, held)
            proof.send(place == places.PRIVATE, order["wait"])
            outside("proof", routes=proof.routes)
