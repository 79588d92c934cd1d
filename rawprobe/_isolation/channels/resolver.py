"""`resolve` rules: does the system resolver give an address for a name?"""

import errno
import socket
from collections.abc import Iterator, Sequence

from ..._net import dns
from ..._net.addresses import Address
from ..._net.descriptors import spare_descriptors
from ..._net.payloads import DNS_PORT
from ..._net.resolver import Failure, Lookups, look_up_doubtingly, max_wait
from ..._net.streams import LOCAL_REFUSALS, Exchange, Stream, budget_for, run_exchanges
from ..._results.reasons import INTERRUPTED, errno_name
from ..._text import abridged
from ..observation import Observation, ObservationKind
from ..plan import CheckPlan
from ..report import Finding
from ..scope.build import Scope
from .base import Channel, Evidence, PlannedProbe

_Answer = tuple[ObservationKind, str]
# Below this, connects could take the descriptors that a lookup needs, and make it fail.
_PLENTY_OF_DESCRIPTORS = 512


def name_servers(configured: list[Address] | None) -> list[Address]:
    """With none configured, the C library uses this machine."""
    return configured or [Address.from_text("127.0.0.1")]


def _judge_addresses(addresses: Sequence[Address], speaker: str) -> _Answer:
    real = [str(address) for address in addresses if not address.is_sinkhole]
    if real:
        return ObservationKind.RESOLVED, f"{speaker} gave {abridged(real, 3)}."
    return (
        ObservationKind.REJECTED,
        f"{speaker} gave only {abridged(list(map(str, addresses)), 3)}.",
    )


def _ask(server: Address, name: str, record_type: int, seconds: float) -> Exchange[_Answer]:
    query, speaker = dns.query(name, record_type), f"The resolver {server}"
    with Stream(seconds) as stream:
        try:
            yield from stream.connect(server, DNS_PORT, socket.SOCK_DGRAM)
            yield from stream.send(query)
            data = yield from stream.receive_within(seconds / 4)
            if data is None:
                yield from stream.send(query)
                data = yield from stream.receive()
        except TimeoutError:
            return ObservationKind.SILENT, f"{speaker} did not answer."
        except OSError as error:
            reason = f"{speaker} cannot be reached ({errno_name(error.errno)})."
            if error.errno in (errno.ECONNREFUSED, errno.EHOSTUNREACH):
                return ObservationKind.REJECTED, reason
            # For UDP, the last means that there is no source address.
            is_refused = error.errno in (*LOCAL_REFUSALS, errno.EADDRNOTAVAIL)
            return ObservationKind.DENIED if is_refused else ObservationKind.FAILED, reason
    message = dns.parse(data)
    if message is None or not message.is_response or data[:2] != query[:2]:
        return ObservationKind.FAILED, f"{speaker} sent something that is no answer."
    if message.addresses:
        return _judge_addresses(message.addresses, speaker)
    if message.is_truncated:
        return ObservationKind.FAILED, f"{speaker} sent only part of an answer."
    return ObservationKind.REJECTED, f"{speaker} said {message.code_name}."


class ResolverChannel(Channel):
    """The C library asks its servers in turn and waits five seconds on a dead one. So when it
    fails or hangs, each server is asked directly: a working second one must not go unseen."""

    is_in_baseline = True

    def __init__(self, plan: CheckPlan) -> None:
        super().__init__(plan)
        self._names = [target.name for scope in plan.scopes for target in scope.resolve]
        self._servers = name_servers(plan.context.resolvers)
        self._timeout = plan.policy.timeout
        self._lookups = Lookups([])
        self._direct: dict[tuple[str, Address, int], _Answer] = {}
        self._is_complete = not self._names

    def planned(self, scope: Scope) -> Iterator[PlannedProbe]:
        return (PlannedProbe(target.name, "resolve") for target in scope.resolve)

    def start(self) -> None:
        self._lookups = Lookups(self._names, look_up_doubtingly)
        if self._names and spare_descriptors() < _PLENTY_OF_DESCRIPTORS:
            self._finish()

    def run(self, earlier: Evidence) -> None:
        self._finish()

    def close(self) -> None:
        self._lookups.abandon()

    def _finish(self) -> None:
        if self._is_complete:
            return
        half = max_wait(self._timeout) / 2
        self._lookups.wait(self._names, half)
        self._lookups.abandon()
        talks = (
            ((name, server, record_type), _ask(server, name, record_type, half))
            for name in dict.fromkeys(self._names)
            if self._lookups[name].failure in (Failure.NO_ANSWER, Failure.UNAVAILABLE)
            for server in self._servers
            for record_type in (dns.A, dns.AAAA)
        )
        self._direct = run_exchanges(talks, budget_for(self._timeout))
        self._is_complete = True

    def _answers(self, name: str) -> Iterator[_Answer]:
        lookup = self._lookups[name]
        if lookup.addresses:
            yield _judge_addresses(lookup.addresses, "The system resolver")
        elif lookup.failure is Failure.LOCAL:
            yield ObservationKind.FAILED, f"The lookup failed locally: {lookup.detail}."
        elif not self._is_complete:
            yield ObservationKind.FAILED, INTERRUPTED
        elif lookup.failure is Failure.NO_SUCH_NAME:
            yield ObservationKind.REJECTED, "The system resolver has no address for it."
        else:
            unasked = ObservationKind.FAILED, "There was no time left to ask."
            for server in self._servers:
                for record_type in (dns.A, dns.AAAA):
                    yield self._direct.get((name, server, record_type), unasked)

    def observe(self, scope: Scope) -> Iterator[Observation]:
        for target in scope.resolve:
            kind, reason = min(self._answers(target.name))
            yield Observation(kind, reason, target.text, protocol="resolve", name=target.name)

    def explain(self, finding: Finding) -> str | None:
        if finding.evidence != "resolved":
            return None
        resolvers = list(map(str, self.plan.context.resolvers or ()))
        asked = f" ({abridged(resolvers, 3)})" if resolvers else ""
        return (
            f"The answer came from the system's resolver{asked} or a hosts file. Whom a resolver"
            " asks in turn cannot be traced from here."
        )
