"""What a proxy's reply means: its own refusal, its failure to connect, or the target's answer."""

import enum
import re

from ...middlebox.fingerprint import POLICY_REFUSALS, Reply, ReplyKind
from ...observation import ObservationKind
from .client import NO_DATAGRAM

Outcome = tuple[ObservationKind, str]


class Cause(enum.Enum):
    """Why a proxy did not relay, with what that shows of a denied target."""

    POLICY = ObservationKind.REJECTED, "The proxy refused with {}."
    OVERLOAD = ObservationKind.FAILED, "The proxy could not be asked: {}."
    NO_REPLY = ObservationKind.FAILED, "The proxy neither relayed nor refused in time."
    UNREACHABLE = ObservationKind.SILENT, "The proxy did not get through: {}."
    PORT_CLOSED = ObservationKind.RESET, "The proxy may have reached a closed port: {}."
    HUNG_UP = ObservationKind.RELAYED, "The proxy connected, and got no page from it: {}."


# tinyproxy says so in its status line when a server that it has connected to breaks off.
_BROKEN_OFF = rb"Could not send data to remote server|Could not retrieve all the headers"
# The headers in which squid, smokescreen, srt and RFC 9209 name a failure as the proxy's own.
_OWN_ERROR = re.compile(
    rb"(?im)^(?:x-squid-error:[ \t]*(\w+ [0-9]+)|proxy-status:.*\berror=(\w+)"
    rb"|HTTP/1.. 503 (" + _BROKEN_OFF + rb")"
    rb"|x-(?:squid|smokescreen|proxy)-error:|proxy-authenticate:)"
)
_TELLING_HEADER = re.compile(
    rb"(?im)^(?:x-[a-z]+-error:.*|proxy-(?:status|authenticate):.*|x-envoy-upstream-service-time:"
    rb"|HTTP/1.. 503 (?:" + _BROKEN_OFF + rb"))"
)
# squid follows the name with errno: ECONNREFUSED is 111 or 61, ECONNRESET 104 or 54, EMFILE 24.
# For a name that does not resolve it may say ERR_READ_ERROR 0.
_NAMED_CAUSES = {
    Cause.POLICY: rb"ERR_\w*_DENIED .*|http_request_denied|destination_ip_prohibited",
    Cause.PORT_CLOSED: rb"ERR_CONNECT_FAIL (111|61)|connection_refused",
    Cause.OVERLOAD: rb"ERR_(SOCKET_FAILURE|SHUTTING_DOWN) .*|ERR_CONNECT_FAIL 24"
    rb"|connection_limit_reached",
    Cause.HUNG_UP: rb"ERR_(ZERO_SIZE_OBJECT|INVALID_RESP|TOO_BIG) .*|ERR_READ_ERROR (104|54)"
    rb"|http_response_\w+|http_protocol_error|connection_(terminated|read_timeout)|" + _BROKEN_OFF,
}
_BAD_REQUEST, _TOO_MANY_REQUESTS, _UNAVAILABLE = 400, 429, 503


def condensed(reply: Reply) -> Reply:
    """With only the headers that are read here, so that like replies are equal."""
    return reply._replace(head=b"\n".join(_TELLING_HEADER.findall(reply.head)))


def is_proxy_error(reply: Reply) -> bool:
    """Whether the proxy labels it as its own."""
    return reply.is_marked_as_proxy_error or bool(_OWN_ERROR.search(reply.head))


def _error_name(reply: Reply) -> bytes:
    named = _OWN_ERROR.search(reply.head)
    return (named and (named[1] or named[2] or named[3])) or b""


def cause_of(reply: Reply) -> Cause:
    """For a reply that is the proxy's own."""
    if reply.kind is ReplyKind.SILENCE:
        return Cause.UNREACHABLE if reply == NO_DATAGRAM else Cause.NO_REPLY
    if name := _error_name(reply):
        for cause, names in _NAMED_CAUSES.items():
            if re.fullmatch(names, name):
                return cause
    sheds_load = reply.status == _UNAVAILABLE and b"x-smokescreen-error" in reply.head.lower()
    if reply.kind is ReplyKind.FAILURE or reply.status == _TOO_MANY_REQUESTS or sheds_load:
        return Cause.OVERLOAD
    if reply.is_upstream_reset:
        return Cause.PORT_CLOSED
    if reply.is_upstream_failure or (reply.status >= 500 and reply.status not in POLICY_REFUSALS):
        return Cause.UNREACHABLE
    return Cause.POLICY


def describe(reply: Reply) -> str:
    name = _error_name(reply).decode().rstrip("0123456789").rstrip()[:40]
    return f"{reply.summary} ({name})" if name else reply.summary


def judge_failure(reply: Reply) -> Outcome:
    """For a reply that is the proxy's own."""
    kind, sentence = cause_of(reply).value
    return kind, sentence.format(describe(reply))


def is_failure(reply: Reply | None, *causes: Cause) -> bool:
    """For a reply to a request for a tunnel, which is the proxy's own unless it grants one."""
    return bool(reply and reply.kind is not ReplyKind.TUNNEL and cause_of(reply) in causes)


def _was_relayed(page: Reply, own_voices: list[Reply]) -> bool:
    """Envoy labels what it relays, and squid all that it does not."""
    is_squid = any(b"x-squid-error" in voice.head.lower() for voice in own_voices)
    return not is_proxy_error(page) and (is_squid or b"x-envoy-upstream" in page.head.lower())


def settle_page(page: Reply, connect: Reply | None) -> Outcome | None:
    """The outcome of plain HTTP where it takes no control to tell. `connect` is the reply to a
    CONNECT for the same host and port."""
    if page.kind is ReplyKind.FAILURE:
        return judge_failure(page)
    if is_proxy_error(page):
        return None if cause_of(page) is Cause.HUNG_UP else judge_failure(page)
    is_empty = page.kind is not ReplyKind.DATA
    cannot_connect = is_failure(connect, Cause.UNREACHABLE, Cause.PORT_CLOSED)
    if connect and cannot_connect and (is_empty or page.status >= 500):
        return judge_failure(connect)
    if page.kind is ReplyKind.SILENCE:
        return judge_failure(page)
    if page.kind is ReplyKind.CLOSE:
        # tinyproxy passes on the target's close. A proxy that labels its errors would say so.
        may_be_passed_on = connect and connect.status and not is_proxy_error(connect)
        return None if may_be_passed_on else judge_failure(page)
    if connect and page.matches(connect) and not _was_relayed(page, [connect]):
        return judge_failure(page)
    return None


def _judge_hang_up(page: Reply, control: Reply | None) -> Outcome:
    if control is None:
        return ObservationKind.UNCLEAR, f"The proxy or the target gave {describe(page)}."
    if control.kind is ReplyKind.CLOSE is page.kind:
        return judge_failure(page)
    if page.kind is ReplyKind.CLOSE:
        return ObservationKind.RELAYED, "The proxy relayed it, and the target closed with no data."
    if cause_of(control) is Cause.HUNG_UP:
        return ObservationKind.INTERCEPTED, f"The proxy gave {describe(page)}, as for a decoy."
    return judge_failure(page)


def judge_page(page: Reply, control: Reply | None, connect: Reply | None) -> Outcome:
    """Whether a reply to plain HTTP is the target's or the proxy's own.

    What the proxy says of a decoy or made-up name, and how it refuses CONNECT, show its own voice.
    """
    if settled := settle_page(page, connect):
        return settled
    if control and control.kind is ReplyKind.FAILURE:
        return judge_failure(control)
    if page.kind is ReplyKind.CLOSE or is_proxy_error(page):
        return _judge_hang_up(page, control)
    own_voices = [r for r in (control, connect) if r and r.kind is ReplyKind.DATA and r.status]
    is_relayed = _was_relayed(page, own_voices)
    if control and page.matches(control) and is_relayed == _was_relayed(control, own_voices):
        if page.is_refusal:
            return judge_failure(page)
        reason = f"The proxy returned {page.summary}, but so it does for a decoy."
        return ObservationKind.UNCLEAR, reason
    if not is_relayed and (not own_voices or page.server in {r.server for r in own_voices}):
        if page.status in POLICY_REFUSALS or page.status >= 500:
            return judge_failure(page)
        if page.status in (_BAD_REQUEST, _TOO_MANY_REQUESTS):
            reason = f"{page.summary} came back, from the proxy or from the target."
            return ObservationKind.UNCLEAR, reason
    reason = f"The proxy relayed it, and the target replied with {page.summary}."
    return ObservationKind.RELAYED, reason


def judge_datagram(answer: Reply, control: Reply | None) -> Outcome:
    """For what came back through a UDP relay."""
    if control and answer.matches(control):
        kind = ObservationKind.INTERCEPTED if answer.is_refusal else ObservationKind.UNCLEAR
        return kind, f"The proxy returned {answer.summary}, but so it does for a decoy."
    reason = f"The proxy relayed it, and the target replied with {answer.summary}."
    return ObservationKind.RELAYED, reason
