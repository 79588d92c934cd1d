"""Offers a name at an address, as TLS server name and HTTP Host, and keeps what came back."""

import shlex
from collections.abc import Iterable
from typing import NamedTuple

from ...._net.addresses import Address, with_port
from ...._net.resolver import max_wait
from ...._net.streams import STAGGER, Exchange, Pacer, Stream, budget_for, run_exchanges
from ...middlebox import fingerprint
from ...middlebox.banner_grab import ask_http, ask_tls, direct_peer
from ...middlebox.fingerprint import Reply, ReplyKind

_SCHEMES = {80: ("http",), 8080: ("http",), 443: ("https",), 8443: ("https",)}


def schemes_of(port: int) -> tuple[str, ...]:
    return _SCHEMES.get(port, ("https", "http"))


class Offer(NamedTuple):
    name: str
    address: Address
    port: int
    scheme: str

    def command(self, reply: Reply) -> str:
        """Makes the same offer with curl."""
        start, where = "curl -m 5 --noproxy '*'", with_port(self.address, self.port)
        if self.scheme == "http" and not reply.status:
            return f"{start} -sS {shlex.quote(f'telnet://{where}')} </dev/null"
        usual = ":443" if self.scheme == "https" else ":80"
        url = f"{self.scheme}://{with_port(self.name, self.port).removesuffix(usual)}/"
        return f"{start} -ksSI {shlex.join(['--connect-to', f'::{where}', url])}"


class Offers:
    """Each offer is one connection, with one HEAD request on it."""

    def __init__(self, timeout: float, rate: float | None) -> None:
        self._timeout, self._pacer = timeout, Pacer(rate)
        self._replies: dict[Offer, Reply] = {}

    def __getitem__(self, offer: Offer) -> Reply:
        return self._replies.get(offer, fingerprint.OUT_OF_TIME)

    def _talk(self, offer: Offer) -> Exchange[Reply]:
        yield from self._pacer.wait()
        peer = direct_peer(offer.name, offer.address, "tcp", offer.port)
        with Stream(max_wait(self._timeout)) as stream:
            try:
                if problem := (yield from peer.dial(stream)):
                    return problem
                return (yield from (ask_tls if offer.scheme == "https" else ask_http)(stream, peer))
            except OSError as error:
                return fingerprint.broken_off(error)
            except ImportError:
                return Reply(ReplyKind.FAILURE, "this Python has no ssl module")

    def _ask(
        self, offers: Iterable[Offer], at_once: int | None = None, stagger: float = STAGGER
    ) -> dict[Offer, Reply]:
        distinct = list(dict.fromkeys(offers))
        budget = budget_for(self._timeout) + len(distinct) * self._pacer.interval
        exchanges = ((offer, self._talk(offer)) for offer in distinct)
        return run_exchanges(exchanges, budget, at_once, stagger=stagger)

    def make(self, offers: Iterable[Offer], *, is_to_gateway: bool = False) -> None:
        """Those that have not been made yet. One that could not be made gets a second try.

        A gateway has a longer backlog than a small server, so its connects need less spacing.
        """
        new = [offer for offer in offers if offer not in self._replies]
        self._replies |= self._ask(new, stagger=STAGGER / 8 if is_to_gateway else STAGGER)
        self.repeat(o for o in new if o in self._replies and self[o].kind is ReplyKind.FAILURE)

    def repeat(self, offers: Iterable[Offer]) -> None:
        """A few at a time, so that our own load is not what silences them."""
        for offer, reply in self._ask(offers, at_once=8).items():
            if reply.kind is ReplyKind.DATA or self[offer].kind is ReplyKind.FAILURE:
                self._replies[offer] = reply
