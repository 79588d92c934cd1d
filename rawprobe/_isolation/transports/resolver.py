"""Lookups by the system's resolver, and queries to each nameserver.

The C library stops at the first server that answers, waits long on a dead one, and asks only for
addresses. A program in the sandbox need not.
"""

import errno
import math
from collections.abc import Iterator, Sequence

from ..._evidence.replies import Detail, Reply, Sign, Speaker, fact, kernel_refusal, not_sent
from ..._evidence.requests import Request
from ..._net import dns
from ..._net.addresses import Address
from ..._net.descriptors import spare_descriptors
from ..._net.nameserver import Nameserver, NoAnswer, Question
from ..._net.resolver import Failure, Lookup, Lookups, look_up_doubtingly, max_wait
from ..._net.streams import LOCAL_REFUSALS, run_exchanges
from ..plan.check_plan import CheckPlan
from .signs import sign_of_dns

FIRST_TRY = 5.0
"""Seconds that the C library gives a nameserver. An answer within them is one that programs get."""

# Below this, connects could take the descriptors that a lookup needs, and make it fail.
_PLENTY_OF_DESCRIPTORS = 512
_LEAST_SPACING = 0.0005
_TYPE_NUMBERS = {name: number for number, name in dns.RECORD_TYPES.items()}


def _of_addresses(addresses: Sequence[Address]) -> Reply:
    if real := tuple(str(address) for address in addresses if not address.is_sinkhole):
        return Reply(Sign.ANSWER, Speaker.UNKNOWN, frozenset(real), Detail("addresses", 0, real))
    return fact(Sign.REFUSED, "sinkhole", *map(str, addresses), speaker=Speaker.FILTER)


def _of_lookup(lookup: Lookup) -> Reply:
    if lookup.addresses:
        return _of_addresses(lookup.addresses)
    if lookup.failure is Failure.LOCAL:
        return not_sent("lookup-failed", lookup.detail)
    if lookup.failure is Failure.NO_SUCH_NAME:
        return fact(Sign.REFUSED, "no-address", speaker=Speaker.FILTER)
    return fact(Sign.SILENCE, "no-answer")


def _of_error(error: OSError) -> Reply:
    code = error.errno or 0
    if isinstance(error, NoAnswer):
        return fact(Sign.OTHER, "no-dns")
    if code in (errno.ECONNREFUSED, errno.EHOSTUNREACH):
        return fact(Sign.REFUSED, "resolver-unreachable", code=code, speaker=Speaker.FILTER)
    # For UDP, the last means that there is no source address.
    if code in (*LOCAL_REFUSALS, errno.EADDRNOTAVAIL):
        return kernel_refusal("resolver-unreachable", code)
    return not_sent("resolver-unreachable", code=code)


def _of_question(server: Nameserver, question: Question) -> Reply:
    if (message := server.answers.get(question)) is None:
        if server.error:
            return _of_error(server.error)
        is_asked = server.was_asked(question)
        return fact(Sign.SILENCE, "no-answer") if is_asked else not_sent("too-many-names")
    if message.addresses:
        return _of_addresses(message.addresses)
    if message.text_hashes:
        return Reply(Sign.ANSWER, Speaker.UNKNOWN, frozenset(message.text_hashes), Detail("txt"))
    if message.is_truncated:
        return not_sent("truncated")
    sign, code = sign_of_dns(message), message.code
    return fact(sign, "rcode", message.code_name, code=code, speaker=Speaker.FILTER)


def _question(request: Request) -> Question:
    return Question(request.host, _TYPE_NUMBERS[request.route.method])


class ResolverTransport:
    def __init__(self, plan: CheckPlan) -> None:
        timeout, rate = plan.policy.timeout, plan.policy.rate
        # Only a `resolve` rule rests on silence, so no other query is worth a long wait.
        has_rule = any(scope.resolve for scope in plan.scopes)
        self._seconds = max(FIRST_TRY, max_wait(timeout)) if has_rule else max(1.0, 1.5 * timeout)
        addresses = plan.context.name_servers()
        spacing = max(_LEAST_SPACING, len(addresses) / (rate or math.inf))
        self._servers = {a: Nameserver(a, self._seconds, timeout / 4, spacing) for a in addresses}
        self._is_paced = bool(rate)
        self._lookups = Lookups([])

    def _look_up(self, requests: Sequence[Request]) -> list[str]:
        names = [request.host for request in requests if request.route.server is None]
        new = (name for name in names if name not in self._lookups.requests)
        self._lookups.requests |= Lookups(new, look_up_doubtingly).requests
        return names

    def _questions(self, requests: Sequence[Request], address: Address) -> list[Question]:
        return list(dict.fromkeys(_question(r) for r in requests if r.route.server == address))

    def send_ahead(self, requests: Sequence[Request]) -> None:
        """Does not wait, so that their time runs while other work is done."""
        if requests and spare_descriptors() >= _PLENTY_OF_DESCRIPTORS:
            self._look_up(requests)
            for address, server in () if self._is_paced else self._servers.items():
                server.send_ahead(self._questions(requests, address))

    def send(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Reply]]:
        names = self._look_up(requests)
        asks = (
            (a, server.ask(self._questions(requests, a))) for a, server in self._servers.items()
        )
        run_exchanges(asks, math.inf)
        self._lookups.wait(names, self._seconds)
        for request in requests:
            if request.route.server:
                yield request, _of_question(self._servers[request.route.server], _question(request))
            else:
                yield request, _of_lookup(self._lookups[request.host])

    def close(self) -> None:
        self._lookups.abandon()
        for server in self._servers.values():
            server.close()
