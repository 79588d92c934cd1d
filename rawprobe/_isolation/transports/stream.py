"""Conversations on connections of their own, made directly."""

import random
import socket
from collections.abc import Iterator, Sequence
from functools import partial

from ..._evidence.replies import Reply, Sign, local_failure
from ..._evidence.requests import Request
from ..._net.addresses import Address
from ..._net.streams import STAGGER, Exchange, Pacer, Stream, budget_for, run_exchanges
from . import signs
from .direct.paths import bind
from .openers import Dialer, converse

_AT_ONCE, _FEW, _AT_ONCE_AGAIN = 256, 64, 16
_NOTHING = (Sign.STALLED, Sign.NOT_SENT)
_GENTLE_SPACING = 0.02  # seconds


def dial_directly(stream: Stream, request: Request) -> Exchange[Reply | None]:
    assert isinstance(request.destination, Address)
    style = socket.SOCK_DGRAM if request.protocol == "udp" else socket.SOCK_STREAM
    prepare = request.route.egress and partial(bind, egress=request.route.egress)
    try:
        yield from stream.connect(request.destination, request.port or 0, style, prepare)
    except ConnectionResetError:
        return signs.HUNG_UP
    except OSError as error:
        # Only endpoints that have accepted a probe are talked to, so this shows no block.
        return local_failure(error)
    return None


class StreamTransport:
    def __init__(self, timeout: float, pacer: Pacer, dial: Dialer = dial_directly) -> None:
        self._timeout, self._pacer, self._dial = timeout, pacer, dial
        self._sent: set[Request] = set()

    def _converse(self, request: Request) -> Exchange[Reply]:
        yield from self._pacer.wait()
        return (yield from converse(request, self._dial, self._timeout))

    def _send(self, requests: Sequence[Request]) -> dict[Request, Reply]:
        """A few repeats go gently, so that our own load is not what silences them."""
        is_gentle = len(requests) <= _FEW and self._sent.issuperset(requests)
        stagger = _GENTLE_SPACING if is_gentle else STAGGER
        self._sent.update(requests)
        budget = budget_for(self._timeout) + len(requests) * self._pacer.interval
        exchanges = ((request, self._converse(request)) for request in requests)
        return run_exchanges(exchanges, budget, _AT_ONCE, stagger=stagger)

    def send(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Reply]]:
        replies = self._send(requests)
        unsent = [request for request, reply in replies.items() if reply.sign is Sign.NOT_SENT]
        replies |= self._send(unsent[:_FEW])
        stalled = [request for request, reply in replies.items() if reply.sign is Sign.STALLED]
        if len(requests) > _FEW:
            replies |= self._while_answered(stalled)
        yield from replies.items()

    def _while_answered(self, stalled: list[Request]) -> dict[Request, Reply]:
        """Our own load may have stalled them. Where a few alone all stall too, it was not that."""
        random.shuffle(stalled)
        replies: dict[Request, Reply] = {}
        for start in range(0, len(stalled), _AT_ONCE_AGAIN):
            again = self._send(stalled[start : start + _AT_ONCE_AGAIN])
            heard = {r: each for r, each in again.items() if each.sign not in _NOTHING}
            if not heard:
                break
            replies |= heard
        return replies
