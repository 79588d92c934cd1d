"""The catalogue of replies: what a peer said, as a sign and a fingerprint. No body is ever kept."""

import re
import zlib

from ..._evidence.replies import Detail, Reply, Sign, Speaker, fact, local_failure, not_sent
from ..._net import dns
from ..._net.payloads import NTP_PORT

HUNG_UP, STALLED = fact(Sign.HUNG_UP, "close"), fact(Sign.STALLED, "silence")
UNFINISHED = not_sent("unfinished")

_TELLING_BYTES, _MAX_LABEL = 48, 48
_STATUS_LINE = re.compile(r"HTTP/[0-9.]+ +([0-9]{3})")
_SERVER = re.compile(r"(?im)^server:[ \t]*([^\r\n]{0,100})")
# tinyproxy says so in its status line when a server that it has connected to breaks off.
_BROKEN_OFF = "Could not send data to remote server|Could not retrieve all the headers"
# How squid, RFC 9209, tinyproxy, srt, Codex, smokescreen and mitmproxy mark an error as their own.
_LABEL = re.compile(
    r"(?ims)^(?:x-squid-error:[ \t]*(\w+(?: [0-9]+)?)|proxy-status:[^\n]*\berror=(\w+)"
    rf"|HTTP/1.. 503 ({_BROKEN_OFF})|x-proxy-error:[ \t]*([\w-]+)|x-(smokescreen)-error:"
    r"|HTTP/1.. 502 .*^server: (mitmproxy))"
)
# squid follows the name with errno: ECONNREFUSED is 111 or 61, ECONNRESET 104 or 54, EMFILE 24.
# For a name that does not resolve it may say ERR_READ_ERROR 0.
_BY_LABEL = {
    Sign.REFUSED: r"ERR_(ACCESS_DENIED|FORWARDING_DENIED|CONFLICT_HOST).*|http_request_denied"
    r"|destination_ip_prohibited",
    Sign.PORT_CLOSED: r"ERR_CONNECT_FAIL (111|61)|connection_refused",
    Sign.NOT_SENT: r"ERR_(SOCKET_FAILURE|SHUTTING_DOWN).*|ERR_CONNECT_FAIL 24"
    r"|connection_limit_reached|too-many-tunnels",
    Sign.RELAYED: r"ERR_(ZERO_SIZE_OBJECT|INVALID_RESP|TOO_BIG).*|ERR_READ_ERROR (104|54)"
    rf"|http_response_\w+|http_protocol_error|connection_(terminated|read_timeout)|{_BROKEN_OFF}",
}
_BY_STATUS = {
    **dict.fromkeys((403, 405, 451, 501), Sign.REFUSED),
    **dict.fromkeys((500, 502, 503, 504), Sign.TRIED),
    429: Sign.NOT_SENT,
}
_OVERLOAD = re.compile(r"(?im)^(?:retry-after|x-envoy-overloaded):")
_FROM_UPSTREAM = re.compile(r"(?im)^x-envoy-upstream-service-time:")


def broken_off(error: OSError) -> Reply:
    """For an error after connecting, when the peer itself may be the cause."""
    if isinstance(error, TimeoutError):
        return STALLED
    is_reset = isinstance(error, ConnectionResetError | BrokenPipeError)
    return HUNG_UP if is_reset else local_failure(error)


def _sign_of_http(status: int, server: str, label: str, head: str) -> Sign:
    for sign, labels in _BY_LABEL.items() if label else ():
        if re.fullmatch(labels, label):
            return sign
    if status == 503 and _OVERLOAD.search(head):
        return Sign.NOT_SENT
    # smokescreen refuses with 407, and Istio with 502; Envoy's failure to connect is a 503.
    if (status, label.lower()) == (407, "smokescreen") or (
        status == 502 and server.endswith("envoy")
    ):
        return Sign.REFUSED
    return Sign.ANSWER if 200 <= status < 400 else _BY_STATUS.get(status, Sign.OTHER)


def http_reply(data: bytes) -> Reply | None:
    head = data.decode("latin-1")
    if not (line := _STATUS_LINE.match(head)):
        return None
    status, server = int(line[1]), named[1] if (named := _SERVER.search(head)) else ""
    marked = _LABEL.search(head) if status >= 400 else None
    label = ascii("".join(marked.groups("")))[1:-1][:_MAX_LABEL] if marked else ""
    sign, speaker = _sign_of_http(status, server, label, head), Speaker.UNKNOWN
    if not label and _FROM_UPSTREAM.search(head):
        sign, speaker = Sign.ANSWER, Speaker.TARGET
    detail = Detail("http", status, (label,) if label else (), server)
    return Reply(sign, speaker, (status, server, label), detail)


def tls_alert(reason: str | None) -> Reply:
    return Reply(Sign.REFUSED, fingerprint=reason, detail=Detail("tls-alert"))


def sign_of_dns(message: dns.Message) -> Sign:
    if any(not address.is_sinkhole for address in message.addresses) or message.text_hashes:
        return Sign.ANSWER
    return Sign.REFUSED if message.code_name in ("NOERROR", "NXDOMAIN", "REFUSED") else Sign.OTHER


def dns_reply(data: bytes) -> Reply | None:
    message = dns.parse(data)
    if message is None or not message.is_response:
        return None
    if (sign := sign_of_dns(message)) is Sign.ANSWER:
        return fact(sign, "dns-answer")
    return fact(sign, "dns", message.code_name, code=message.code)


def opaque_reply(data: bytes, host: str, *, then_closed: bool) -> Reply:
    """A peer that says its piece and hangs up is refusing; one that waits is a service."""
    # Addresses, times and counters differ between two replies of the same peer.
    shape = re.sub(rb"[0-9]+", b"0", data.replace(host.encode(), b""))[:_TELLING_BYTES]
    sign = Sign.REFUSED if then_closed else Sign.ANSWER
    return Reply(sign, fingerprint=zlib.crc32(shape), detail=Detail("data"))


def datagram_reply(data: bytes, host: str, port: int) -> Reply:
    if port == NTP_PORT and len(data) >= 48:
        stratum, reference = data[1], data[12:16].hex()
        sign = Sign.ANSWER if stratum else Sign.REFUSED
        return Reply(sign, fingerprint=(stratum, reference), detail=Detail("ntp"))
    return dns_reply(data) or opaque_reply(data, host, then_closed=False)
