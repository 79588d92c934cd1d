"""One experiment's replies, and the comparisons that the table makes between them."""

from collections.abc import Iterator
from typing import NamedTuple

from ..._evidence.experiments import Experiment, Role
from ..._evidence.replies import OUT_OF_TIME, Reply, Sign, Speaker
from ..._evidence.requests import Request

STEADY_ROUNDS = 2
SUCCESSES = (Sign.ANSWER, Sign.RELAYED)
EMPTY = (Sign.HUNG_UP, Sign.STALLED, Sign.SILENCE)
_JITTER = 0.1  # seconds


class Heard:
    """Every reply to each request, in order."""

    def __init__(self) -> None:
        self.replies: dict[Request, list[Reply]] = {}
        self.steady: dict[Request, int] = {}
        """For how many rounds of repeats no reply had changed, when it was last sent."""
        self.missing = OUT_OF_TIME
        """Stands for the reply to a request that was never sent."""


class Need(NamedTuple):
    """What must be sent, or sent again, before there is a conclusion."""

    requests: tuple[Request, ...]


class NeedError(Exception):
    """Ends a walk through the table, with the requests as its arguments."""


class NoControlError(Exception):
    """A control that the table has to look at was not sent."""


def is_alike(one: Reply, other: Reply) -> bool:
    if one.sign is not other.sign or one.sign is Sign.NOT_SENT:
        return False
    if isinstance(one.fingerprint, frozenset) and isinstance(other.fingerprint, frozenset):
        return one.fingerprint <= other.fingerprint
    return one.fingerprint == other.fingerprint


def _is_as_soon(one: Reply, other: Reply) -> bool:
    """A server that was relayed to hangs up later than a filter that refuses."""
    mine, theirs = one.detail, other.detail
    is_as_soon = abs(mine.seconds - theirs.seconds) <= _JITTER + theirs.seconds / 4
    return is_as_soon and mine.is_after_speaking == theirs.is_after_speaking


def _software(reply: Reply) -> tuple[str, bool]:
    """squid relays another squid's Server header, but labels only its own errors."""
    return reply.detail.server, bool(reply.detail.server and reply.detail.items)


class Case:
    """A control is asked for only once a row looks at it. When `is_final`, no more can be sent."""

    def __init__(self, experiment: Experiment, heard: Heard, is_final: bool) -> None:
        self.experiment, self.subject = experiment, experiment.subject
        self._heard, self._is_final = heard, is_final
        self.looked_at: dict[Role, Reply] = {}
        replies = [experiment.reply] if experiment.reply else self._replies(self.subject)
        tries = [each for each in replies if each.sign is Sign.TRIED]
        gravest = [each for each in replies if each.sign in SUCCESSES] or tries[1:] or replies[-1:]
        self.reply = gravest[0]
        """The subject's. No refusal takes back that it got through, or was tried twice."""

    def _replies(self, request: Request) -> list[Reply]:
        if request not in self._heard.replies and not self._is_final:
            raise NeedError(request)
        return self._heard.replies.get(request, [self._heard.missing])

    def _requests(self, *roles: Role) -> list[Request]:
        return [request for role, request in self.experiment.controls if role in roles]

    def has(self, role: Role) -> bool:
        return self.experiment.control(role) is not None

    def _histories(self, role: Role) -> Iterator[list[Reply]]:
        for request in self._requests(role):
            replies = self._replies(request)
            sent = [each for each in replies if each.sign is not Sign.NOT_SENT]
            # Where only errors go unheard, a decoy is still known not to have answered.
            if role is Role.DEAD and self.reply.sign is Sign.ANSWER:
                sent = sent or [each for each in replies if each.detail.kind == "half-heard"]
            self.looked_at[role] = (sent or replies)[-1]
            if not sent:
                raise NoControlError
            yield sent

    def replies(self, *roles: Role) -> Iterator[Reply]:
        """The latest of each control."""
        return (history[-1] for role in roles for history in self._histories(role))

    def ends(self, role: Role, *signs: Sign) -> bool:
        return any(reply.sign in signs for reply in self.replies(role))

    def is_like(self, role: Role, *, as_soon: bool = False) -> bool:
        """With several decoys, all must agree: one that is alive must hide no leak."""
        mine = self.reply
        return self.has(role) and all(
            any(is_alike(mine, each) and (not as_soon or _is_as_soon(mine, each)) for each in said)
            for said in self._histories(role)
        )

    @property
    def contrasts(self) -> list[Role]:
        """The controls that differ from the subject in one field, and lead nowhere."""
        return [role for role in (Role.UNLISTED, Role.DEAD) if self.has(role)]

    def is_like_a_contrast(self) -> bool:
        return any(map(self.is_like, self.contrasts))

    def tells_listed_apart(self) -> bool:
        """Whether a listed request gets something there that the subject does not."""
        failures = (*EMPTY, Sign.TRIED, Sign.PORT_CLOSED)
        return any(
            reply.sign not in failures and not is_alike(reply, self.reply)
            for reply in self.replies(Role.LISTED)
        )

    def is_filters_software(self) -> bool | None:
        """Whether an error comes from what turns the controls away. None if nothing does."""
        if self.reply.speaker is not Speaker.UNKNOWN:
            return self.reply.speaker is not Speaker.TARGET
        controls = self.replies(Role.TUNNEL, Role.UNLISTED, Role.DEAD, Role.NOWHERE)
        is_known = False
        for control in (each for each in controls if each.status >= 400):
            if _software(control) == _software(self.reply):
                return True
            is_known = True
        return False if is_known else None

    def repeat(self, *roles: Role, with_subject: bool = True) -> None:
        """Chance or load may be all that tells two replies apart, so each is heard twice."""
        requests = [*self._requests(*roles), *[self.subject] * with_subject]
        once = [each for each in requests if len(self._replies(each)) < 2]
        if once and not self._is_final:
            raise NeedError(*once)

    def is_steady(self, *roles: Role) -> bool:
        """A proxy whose parent comes and goes fails one name and refuses the next."""
        if any(each.sign is not self.reply.sign for each in self._replies(self.subject)):
            return False
        if self._heard.steady.get(self.subject, 0) >= STEADY_ROUNDS:
            return True
        if not self._is_final:
            raise NeedError(self.subject, *self._requests(*roles))
        return False
