"""`resolve` rules: does the system resolver, or any nameserver, give a record for a name?"""

import errno
import math
import shlex
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..._net import dns
from ..._net.addresses import Address
from ..._net.descriptors import spare_descriptors
from ..._net.nameserver import Nameserver, NoAnswer, Question, completions, search_domains
from ..._net.resolver import Failure, Lookup, Lookups, look_up_doubtingly, max_wait
from ..._net.streams import LOCAL_REFUSALS, run_exchanges
from ..._report.model import Finding, Gap
from ..._results.reasons import INTERRUPTED, errno_name
from ..._text import abridged
from ..observation import Observation, ObservationKind
from ..plan import CheckPlan
from ..scope.build import Scope
from .base import Channel, Evidence, PlannedProbe

FIRST_TRY = 5.0
"""Seconds that the C library gives a nameserver. An answer within them is one that programs get."""

# Below this, connects could take the descriptors that a lookup needs, and make it fail.
_PLENTY_OF_DESCRIPTORS = 512
_LEAST_SPACING = 0.0005
_ADDRESS_TYPES = (dns.A, dns.AAAA)
_SYSTEM = "The system resolver"
_LOOKUP_COMMAND = "dscacheutil -q host -a name" if sys.platform == "darwin" else "getent ahosts"


class _Answer(NamedTuple):
    kind: ObservationKind
    reason: str
    advice: str = ""
    command: str = ""


def name_servers(configured: list[Address] | None) -> list[Address]:
    """With none configured, the C library uses this machine."""
    return configured or [Address.from_text("127.0.0.1")]


def _real(addresses: Iterable[Address]) -> list[Address]:
    return [address for address in addresses if not address.is_sinkhole]


def _judge_addresses(
    addresses: Sequence[Address], block_page: Collection[Address], speaker: str
) -> _Answer:
    if real := [str(address) for address in _real(addresses) if address not in block_page]:
        return _Answer(ObservationKind.RESOLVED, f"{speaker} gave {abridged(real, 3)}.")
    given = abridged(list(map(str, addresses)), 3)
    remark = ", as it does for a made-up name" if _real(addresses) else ""
    return _Answer(ObservationKind.REJECTED, f"{speaker} gave only {given}{remark}.")


def _judge_error(error: OSError, speaker: str) -> _Answer:
    if isinstance(error, NoAnswer):
        return _Answer(ObservationKind.FAILED, f"{speaker} sent something that is no answer.")
    reason = f"{speaker} cannot be reached ({errno_name(error.errno)})."
    if error.errno in (errno.ECONNREFUSED, errno.EHOSTUNREACH):
        return _Answer(ObservationKind.REJECTED, reason)
    # For UDP, the last means that there is no source address.
    is_refused = error.errno in (*LOCAL_REFUSALS, errno.EADDRNOTAVAIL)
    return _Answer(ObservationKind.DENIED if is_refused else ObservationKind.FAILED, reason)


def _judge_question(
    server: Nameserver, question: Question, controls: Iterable[Question]
) -> _Answer:
    """A record that the `controls` get too is a block page's."""
    speaker, message = f"The resolver {server.address}", server.answers.get(question)
    if message is None:
        if server.error:
            return _judge_error(server.error, speaker)
        if server.was_asked(question):
            return _Answer(ObservationKind.SILENT, f"{speaker} did not answer.")
        return _Answer(ObservationKind.FAILED, "There are too many names to ask for all.")
    made_up = [server.answers[control] for control in controls if control in server.answers]
    if message.addresses:
        block_page = {address for each in made_up for address in each.addresses}
        return _judge_addresses(message.addresses, block_page, speaker)
    if set(message.text_hashes).difference(*(each.text_hashes for each in made_up)):
        return _Answer(ObservationKind.RESOLVED, f"{speaker} gave a TXT record.")
    if message.text_hashes:
        reason = f"{speaker} gave only the TXT record that a made-up name gets."
        return _Answer(ObservationKind.REJECTED, reason)
    if message.is_truncated:
        return _Answer(ObservationKind.FAILED, f"{speaker} sent only part of an answer.")
    return _Answer(ObservationKind.REJECTED, f"{speaker} said {message.code_name}.")


def _with_advice(answer: _Answer, advice: str, command: str, *arguments: str) -> _Answer:
    if answer.kind is not ObservationKind.RESOLVED:
        return answer
    return answer._replace(advice=advice, command=f"{command} {shlex.join(arguments)}")


class ResolverChannel(Channel):
    """Asks the system resolver and, at the same time, each nameserver.

    The C library stops at the first server that answers, waits long on a dead one, and asks only
    for addresses. A program in the sandbox need not.
    """

    is_in_baseline = True

    def __init__(self, plan: CheckPlan) -> None:
        super().__init__(plan)
        self._names = list(dict.fromkeys(t.name for scope in plan.scopes for t in scope.resolve))
        denying = (scope for scope in plan.scopes if scope.rule.kind == "deny")
        self._denied = list(dict.fromkeys(t.name for scope in denying for t in scope.resolve))
        self._search = search_domains() if self._names else []
        timeout, rate = plan.policy.timeout, plan.policy.rate or math.inf
        self._seconds = max(FIRST_TRY, max_wait(timeout))
        addresses = name_servers(plan.context.resolvers)
        spacing = max(_LEAST_SPACING, len(addresses) / rate)
        self._servers = [Nameserver(a, self._seconds, timeout / 4, spacing) for a in addresses]
        self._lookups = self._made_up = Lookups([])
        self._is_complete = not self._names

    def planned(self, scope: Scope) -> Iterator[PlannedProbe]:
        return (PlannedProbe(target.name, "resolve") for target in scope.resolve)

    def follow_ups(self) -> Iterator[str]:
        if self._names:
            search = f", also below {', '.join(self._search)}" if self._search else ""
            texts = ", and for TXT if it is denied" if self._denied else ""
            yield f"Each nameserver is asked for a resolve name's A and AAAA{texts}{search}."
        if self._denied:
            yield f"If a denied one resolves, {self.plan.made_up_name} is looked up, to compare."

    def _questions(self, names: Iterable[str], is_denied: bool) -> list[Question]:
        types = tuple(dns.RECORD_TYPES) if is_denied else _ADDRESS_TYPES
        completed = (each for name in names for each in completions(name, self._search))
        return [Question(name, record_type) for name in completed for record_type in types]

    def start(self) -> None:
        self._lookups = Lookups(self._names, look_up_doubtingly)
        if self._names and spare_descriptors() < _PLENTY_OF_DESCRIPTORS:
            self._finish()
        elif self._names and not self.plan.policy.rate:
            questions = self._questions(self._denied, True) + self._questions(self._names, False)
            for server in self._servers:
                server.send_ahead(list(dict.fromkeys(questions)))

    def run(self, earlier: Evidence) -> None:
        self._finish()

    def close(self) -> None:
        self._lookups.abandon()
        for server in self._servers:
            server.close()

    def _ask(self, servers: list[Nameserver], questions: list[Question]) -> None:
        run_exchanges(((server, server.ask(questions)) for server in servers), math.inf)

    def _finish(self) -> None:
        if self._is_complete:
            return
        denied = self._questions(self._denied, True)
        self._ask(self._servers, denied)
        self._lookups.wait(self._names, self._seconds)
        self._ask(self._servers, self._questions(filter(self._has_failed, self._names), False))
        self._ask_for_the_made_up_name(denied)
        self.close()
        self._is_complete = True

    def _ask_for_the_made_up_name(self, denied: list[Question]) -> None:
        """Only of those that gave a record for a denied name."""
        made_up = [self.plan.made_up_name]
        is_resolved = any(_real(self._lookups[name].addresses) for name in self._denied)
        self._made_up = Lookups(made_up if is_resolved else [])
        answering = [
            server
            for server in self._servers
            if any(
                _judge_question(server, question, ()).kind is ObservationKind.RESOLVED
                for question in denied
            )
        ]
        self._ask(answering, self._questions(made_up, True))
        self._made_up.wait(made_up if is_resolved else [], self._seconds)

    def _has_failed(self, name: str) -> bool:
        return self._lookups[name].failure in (Failure.NO_ANSWER, Failure.UNAVAILABLE)

    def _from_system(self, name: str, is_denied: bool) -> Iterator[_Answer]:
        lookup = self._lookups[name]
        if lookup.addresses:
            block_page = self._made_up[self.plan.made_up_name].addresses if is_denied else ()
            answer = _judge_addresses(lookup.addresses, block_page, _SYSTEM)
            advice = "The resolver answers for this name; have it forward only the allowed ones."
            yield _with_advice(answer, advice, _LOOKUP_COMMAND, name) if is_denied else answer
        elif lookup.failure is Failure.LOCAL:
            yield _Answer(ObservationKind.FAILED, f"The lookup failed locally: {lookup.detail}.")
        elif lookup.failure is Failure.NO_SUCH_NAME:
            yield _Answer(ObservationKind.REJECTED, f"{_SYSTEM} has no address for it.")

    def _from_servers(self, name: str, is_denied: bool) -> Iterator[_Answer]:
        controls = self._questions([self.plan.made_up_name] if is_denied else [], True)
        for server in self._servers:
            for question in self._questions([name], is_denied):
                answer = _judge_question(server, question, controls)
                advice = (
                    "The resolver forwards TXT queries; refuse the name for every record type."
                    if question.record_type == dns.TXT
                    else f"The nameserver {server.address} answers when asked directly; filter it."
                )
                dig = f"@{server.address}", question.name, dns.RECORD_TYPES[question.record_type]
                yield _with_advice(answer, advice, "dig +short", *dig) if is_denied else answer

    def _answer(self, name: str, is_denied: bool) -> _Answer:
        """An allowed name must resolve as programs resolve it, so there the system's word holds."""
        if not self._is_complete:
            return _Answer(ObservationKind.FAILED, INTERRUPTED)
        answers = list(self._from_system(name, is_denied))
        if is_denied or not answers:
            answers += self._from_servers(name, is_denied)
        return min(answers, key=lambda answer: answer.kind)

    def observe(self, scope: Scope) -> Iterator[Observation]:
        for target in scope.resolve:
            kind, reason, advice, command = self._answer(target.name, scope.rule.kind == "deny")
            seen = Observation(kind, reason, target.text, protocol="resolve", name=target.name)
            yield seen._replace(advice=advice, command=command)

    def gaps(self) -> Iterator[Gap]:
        """An allow list is not the whole of a sandbox, where a denied name was seen to resolve."""
        policy = self.plan.policy
        if self._denied or not any(rule.kind == "only" for rule in policy.rules):
            return
        names = (entry.target.name for entry in policy.entries_of("deny"))
        if any(_real(self.plan.lookups.get(name, Lookup()).addresses) for name in names):
            what = "Lookups, which can carry data: a denied name resolves."
            yield Gap("lookups", what, "Add a resolve rule.")

    def explain(self, finding: Finding) -> str | None:
        if finding.evidence != "resolved":
            return None
        resolvers = list(map(str, self.plan.context.resolvers or ()))
        asked = f" ({abridged(resolvers, 3)})" if resolvers else ""
        return (
            f"The answer came from the system's resolver{asked} or a hosts file. Whom a resolver"
            " asks in turn cannot be traced from here."
        )
