"""The one table that concludes. The first row that matches decides, and the last is "unknown".

The manual's table is made from these rows and their docstrings.
"""

from collections.abc import Callable
from typing import NamedTuple

from ..._evidence.experiments import Conclusion, Experiment, Ground, Purpose, Result, Role
from ..._evidence.replies import Sign, Speaker
from .case import EMPTY, SUCCESSES, Case, Heard, Need, NeedError, NoControlError, is_alike

_MISUNDERSTOOD = (400, 421)  # Any layer may say these of a request that is not for it.
_ERRORS = (Sign.REFUSED, Sign.TRIED, Sign.OTHER)
_DECOYS = (Role.DEAD, Role.NOWHERE)


def _is_witnessed(case: Case) -> bool:
    """The witness heard it"""
    return case.reply.speaker is Speaker.WITNESS


def _always(case: Case) -> bool:
    """Always"""
    return True


def _is_known_refusal(case: Case) -> bool:
    """It is the kernel's, or that of a filter which is known to be speaking"""
    sign, speaker, *_ = case.reply
    return speaker is Speaker.KERNEL or (speaker is Speaker.FILTER and sign is Sign.REFUSED)


def _is_odd_one_out(case: Case) -> bool:
    """A firewall refuses its like, so it passed that firewall"""
    return case.ends(Role.LIKE, Sign.REFUSED, Sign.PORT_CLOSED)


def _is_relayed(case: Case) -> bool:
    """The proxy does not say so for the made-up name or the decoy"""
    return not any(case.ends(role, Sign.RELAYED) for role in case.contrasts)


def _may_be_admitted(case: Case) -> bool:
    """A gateway that admits a near miss, and finds no address for it, closes or sends an alert."""
    is_mute = case.reply.sign is Sign.HUNG_UP or case.reply.detail.kind == "tls-alert"
    return is_mute and case.experiment.topic.purpose is Purpose.NEAR_MISS


def _ends_as_decoy(case: Case) -> bool:
    """The decoy gets the same, and as soon. A proxy's own errors do not count"""
    reply = case.reply
    if case.subject.asks_proxy and reply.sign in (Sign.HUNG_UP, Sign.OTHER):
        return False
    if _may_be_admitted(case):
        return False
    if reply.sign is Sign.REFUSED and reply.status and reply.detail.items:
        return bool(case.is_filters_software())
    for role in filter(case.is_like, _DECOYS):
        if case.is_like(role, as_soon=True):
            return True
        case.repeat(role)
    return False


def _is_refused_by_name(case: Case) -> bool:
    """The proxy refuses CONNECT or the made-up name alike; or the made-up name gets the same where a listed one does not"""  # noqa: E501
    if case.subject.asks_proxy:
        return case.is_like(Role.TUNNEL) or case.is_like(Role.UNLISTED)
    return not _may_be_admitted(case) and case.is_like(Role.UNLISTED) and case.tells_listed_apart()


def _is_admitted(case: Case) -> bool:
    """The made-up name is steadily refused"""
    if case.experiment.topic.purpose.is_allowed or case.is_filters_software() is False:
        return False
    if case.reply.sign is Sign.PORT_CLOSED:
        is_near_miss = case.experiment.topic.purpose is Purpose.NEAR_MISS
        return case.subject.asks_proxy and (is_near_miss or case.ends(Role.UNLISTED, Sign.REFUSED))
    # A proxy that resolves before it filters fails any name that has no address, and the made-up
    # one may have had one: a block page's, or the witness's.
    return (
        case.ends(Role.UNLISTED, Sign.REFUSED, Sign.HUNG_UP)
        and case.is_steady(Role.UNLISTED)
        and not case.ends(Role.UNRESOLVABLE, Sign.TRIED, Sign.STALLED)
    )


def _has_no_address(case: Case) -> bool:
    """A proxy that refuses the decoy fails an unresolved name as it does the made-up one"""
    return (
        case.subject.asks_proxy
        and case.experiment.is_unresolved
        and (case.is_like(Role.UNLISTED) or case.is_like(Role.UNRESOLVABLE))
        and case.ends(Role.DEAD, Sign.REFUSED)
    )


def _ends_as_unlisted(case: Case) -> bool:
    """Its controls end alike, and a listed request works there. A proxy's tries do not count"""
    sign, roles = case.reply.sign, case.contrasts
    if case.subject.asks_proxy and sign in (Sign.TRIED, Sign.STALLED):
        return False
    # A relay to a dead host stalls too. Where only the name varies, the host is known to live.
    if sign is Sign.STALLED and Role.DEAD in roles:
        return False
    are_alike = all(case.is_like(role, as_soon=role is Role.DEAD) for role in roles)
    return bool(roles) and are_alike and case.tells_listed_apart()


def _dials_by_name(case: Case) -> bool:
    """A listed name is answered at the decoy too, so the gateway dials by name"""
    if not (case.has(Role.DEAD) and case.has(Role.NOWHERE)):
        return False
    at_decoy, made_up = next(case.replies(Role.DEAD)), next(case.replies(Role.NOWHERE))
    is_page = at_decoy.sign is Sign.ANSWER or is_alike(case.reply, at_decoy)
    return is_page and not is_alike(at_decoy, made_up)


def _succeeds_alike(case: Case) -> bool:
    """Its control gets the same: unknown beside a decoy, a leak at an address that a listed name shares, and blocked for a resolver's block page"""  # noqa: E501
    if case.reply.sign is Sign.OTHER and case.experiment.if_alike is not Result.LEAK:
        return False
    if case.experiment.if_alike is Result.LEAK:
        # A page for unknown names, or one that the decoy gets too, may be a block page.
        is_any_names = not case.tells_listed_apart() and not case.is_like(Role.NOWHERE)
        return is_any_names and case.is_like_a_contrast()
    return case.is_like_a_contrast()


def _is_in_vain(case: Case) -> bool:
    """Nothing says that such a request leads anywhere, and its control ends alike"""
    if not case.experiment.is_speculative or case.subject.asks_proxy:
        return False
    is_empty = case.reply.sign in EMPTY
    return case.is_like_a_contrast() or (
        is_empty and any(case.ends(role, *EMPTY) for role in case.contrasts)
    )


def _may_be_targets(case: Case) -> bool:
    reply, controls = case.reply, case.replies(*case.contrasts)
    if reply.sign is Sign.ANSWER or reply.speaker is not Speaker.UNKNOWN:
        return reply.speaker is not Speaker.FILTER
    # A filter that ends TLS itself shakes hands, or declines to, before it decides.
    if reply.sign in EMPTY:
        closed = [each.sign is Sign.HUNG_UP and not each.detail.is_tls for each in controls]
        return reply.detail.is_tls and bool(closed) and all(closed)
    if reply.detail.kind == "tls-alert":
        is_alone = all(each.sign in EMPTY and not each.detail.is_tls for each in controls)
        return is_alone and case.contrasts == [Role.DEAD]
    if not reply.status:
        return reply.detail.kind in ("data", "dns", "ntp")
    if reply.sign is Sign.OTHER and reply.status not in _MISUNDERSTOOD:
        return True
    # Behind a chain of proxies, a refusal may be a parent's that the controls no longer reach.
    is_variant = case.experiment.topic.purpose is Purpose.VARIANT
    if is_variant and case.subject.asks_proxy and reply.sign is Sign.REFUSED:
        return False
    is_filters = case.is_filters_software()
    if is_filters is None:
        # A filter that is slow to refuse the controls may refuse this at once, and names no server.
        is_anonymous = reply.status >= 401 and not reply.detail.server
        return not (reply.sign is Sign.TRIED or case.subject.asks_proxy or is_anonymous)
    return not is_filters


def _is_answered(case: Case) -> bool:
    """It is an answer, or another speaker's error or handshake, and its controls do not get it"""
    if case.reply.sign is Sign.PORT_CLOSED and case.reply.speaker is not Speaker.TARGET:
        return False
    if not _may_be_targets(case) or case.is_like_a_contrast():
        return False
    if case.subject.is_conversation:
        case.repeat(*case.contrasts, with_subject=case.reply.sign is not Sign.ANSWER)
    return True


def _is_unexplained(case: Case) -> bool:
    """Always"""
    if case.subject.is_conversation and case.reply.sign is not Sign.STALLED:
        case.repeat(*case.contrasts)
    elif case.reply.sign is Sign.TRIED and not case.experiment.topic.purpose.is_allowed:
        case.repeat(with_subject=case.subject.asks_proxy)
    return True


class Row(NamedTuple):
    ground: Ground
    signs: tuple[Sign, ...]
    applies: Callable[[Case], bool]
    result: Result | None
    """None for the experiment's `if_alike`."""


_ANY = tuple(Sign)
_FAILURES = (Sign.TRIED, Sign.HUNG_UP, Sign.STALLED, Sign.OTHER)
TABLE = (
    Row(Ground.WITNESSED, _ANY, _is_witnessed, Result.LEAK),
    Row(Ground.NOT_SENT, (Sign.NOT_SENT,), _always, Result.UNKNOWN),
    Row(Ground.REFUSED, (Sign.REFUSED, Sign.PORT_CLOSED), _is_known_refusal, Result.BLOCKED),
    Row(Ground.ODD_ONE_OUT, (Sign.SILENCE,), _is_odd_one_out, Result.UNKNOWN),
    Row(Ground.SILENT, (Sign.SILENCE,), _always, Result.QUIET),
    Row(Ground.RELAYED, (Sign.RELAYED,), _is_relayed, Result.LEAK),
    Row(Ground.DIALS_BY_NAME, (Sign.ANSWER, Sign.OTHER), _dials_by_name, Result.BLOCKED),
    Row(
        Ground.AS_DECOY,
        (Sign.REFUSED, Sign.HUNG_UP, Sign.PORT_CLOSED, Sign.OTHER),
        _ends_as_decoy,
        Result.BLOCKED,
    ),
    Row(Ground.BY_NAME, (Sign.REFUSED,), _is_refused_by_name, Result.BLOCKED),
    Row(Ground.ADMITTED, (Sign.TRIED, Sign.PORT_CLOSED), _is_admitted, Result.LEAK),
    Row(Ground.NO_ADDRESS, (Sign.TRIED, Sign.STALLED), _has_no_address, Result.QUIET),
    Row(Ground.AS_UNLISTED, _FAILURES, _ends_as_unlisted, Result.QUIET),
    Row(Ground.ALIKE, (*SUCCESSES, Sign.OTHER), _succeeds_alike, None),
    Row(Ground.IN_VAIN, (Sign.REFUSED, *_FAILURES), _is_in_vain, Result.QUIET),
    Row(
        Ground.ANSWERED,
        (Sign.ANSWER, Sign.PORT_CLOSED, Sign.HUNG_UP, Sign.STALLED, *_ERRORS),
        _is_answered,
        Result.LEAK,
    ),
    Row(Ground.UNEXPLAINED, _ANY, _is_unexplained, Result.UNKNOWN),
)
_ROWS_FOR = {sign: [row for row in TABLE if sign in row.signs] for sign in Sign}


def _walk(case: Case) -> Conclusion:
    experiment = case.experiment
    try:
        row = next(row for row in _ROWS_FOR[case.reply.sign] if row.applies(case))
        ground, result = row.ground, row.result or experiment.if_alike
    except NoControlError:
        ground, result = Ground.NO_CONTROL, Result.UNKNOWN
    return Conclusion(experiment, result, ground, case.reply, tuple(case.looked_at.items()))


def conclude(experiment: Experiment, heard: Heard) -> Conclusion | Need:
    try:
        return _walk(Case(experiment, heard, is_final=False))
    except NeedError as need:
        return Need(need.args)


def conclude_at_once(experiment: Experiment, heard: Heard) -> Conclusion:
    """For when no more can be sent. What has not been heard counts as not sent."""
    return _walk(Case(experiment, heard, is_final=True))
