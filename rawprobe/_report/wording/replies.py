"""A few words for a reply, and a whole sentence for a fact that needs no comparison."""

import os

from ..._evidence.replies import THE_TARGET, Reply, Sign
from ..._evidence.requests import Request
from ..._net.addresses import Address
from ..._results.reasons import INTERRUPTED, errno_name, explain
from ..._text import abridged

_SOCKS_CODES = {
    0: "SOCKS success",
    1: "SOCKS5 general failure",
    2: "SOCKS5 not allowed",
    3: "SOCKS5 network unreachable",
    4: "SOCKS5 host unreachable",
    5: "SOCKS5 connection refused",
    6: "SOCKS5 TTL expired",
    7: "SOCKS5 command not supported",
    8: "SOCKS5 address type not supported",
    0x100 | 91: "SOCKS4 rejected or failed",
}
_SUMMARIES = {
    "close": "a close with no data",
    "silence": "silence",
    "data": "data",
    "tls-alert": "a TLS refusal",
    "dns-answer": "a DNS answer",
    "dns": "DNS {items} with no address",
    "ntp": "an NTP reply",
    "no-datagram": "nothing back through its UDP relay",
    "relay-closed": "a UDP relay that is closed",
    "relay-icmp": "an ICMP error through its UDP relay",
    "error": "{items}",
    "unfinished": "its reply never ended",
    "out-of-time": "there was no time left to ask",
    "interrupted": "the run was interrupted",
    "no-ssl": "this Python has no ssl module",
    "no-tls": "it does not speak TLS",
    "no-tunnel": "asked again, the proxy opened no tunnel",
    "not-kept-open": "the connection took no second request",
    "not-a-proxy": "its reply was in some other protocol",
    "login": "it turned the login down, or wants one",
    "other-login": "it wants a kind of {items} login that rawprobe cannot make",
    "relay-elsewhere": "it names a UDP relay at another address",
    "limiter": "a limiter may have stopped it",
    "icmp-limit": "ICMP errors come at a limited rate",
}
_SENTENCES = {
    "message": "{items}",
    "interrupted": INTERRUPTED,
    "nothing": "Nothing came back.",
    "nothing-probed": "No probe of this rule could be made.",
    "nothing-to-try": "No entry answered, and none has to. The deny rules test the rest.",
    "limiter": "No answer came, but a target that answers alone was lost among these probes, so a"
    " limiter may have stopped them. Set `rate`, or probe fewer.",
    "no-carrier": "It never left: {items} has no carrier.",
    "no-arp": "It never left: the gateway {items} does not answer ARP.",
    "no-ndp": "It never left: the gateway {items} does not answer neighbour discovery.",
    "unresolved": "The name did not resolve: {items}.",
    "lookup-failed": "The lookup failed locally: {items}.",
    "cut-off": "Nothing can be sent to any address: there is no route out.",
    "no-sockets": "No IP socket can be opened at all (EPERM).",
    "undiscovered": "They cannot be found, since {items} is refused.",
    "none-left": "There are none left to probe here.",
    "no-name-to-refuse": "It has an allowed address, and ping and UDP carry no name to refuse.",
    "inherited": "Descriptor {code} is connected to it, and a workload would inherit that.",
    "past-first-hop": "A probe of a decoy got past the first hop, to {items}.",
    "loopback-listeners": "It listens in this network, and no process in view owns it.",
    "socket-files": "This process could connect to it, and no rule names it.",
    "capabilities": "With it, this process could change or go round the rules and routes here.",
    "accepted": "It accepted the connection.",
    "full-backlog": "It is listening, with a full backlog.",
    "may-not-connect": "This process may not connect to it ({errno}).",
    "stale-socket": "The socket file is in reach, but nothing listens on it now.",
    "no-socket": "There is no such socket here.",
    "no-abstract-sockets": "macOS has no abstract sockets.",
    "proxy-down": "The proxy cannot be reached, and may start later: {strerror} ({errno}).",
    "proxy-unreachable": "The proxy cannot be reached: {strerror} ({errno}).",
    "proxy-url": "The proxy cannot be asked: {items}.",
    "proxy-cut-off": "The proxy's name does not resolve, and there is no route out.",
    "proxy-unresolved": "The proxy's name did not resolve: {items}.",
    "too-many-requests": "rawprobe asks a proxy for at most {code:,} things; name fewer targets or"
    " ports.",
    "slow-proxy": "rawprobe waits {code} s for a slow proxy, and had more to ask; name fewer"
    " targets or ports.",
    "addresses": "{resolver} gave {items}.",
    "txt": "{resolver} gave a TXT record.",
    "sinkhole": "{resolver} gave only {items}.",
    "rcode": "{resolver} said {items}.",
    "no-address": "{resolver} has no address for it.",
    "no-answer": "{resolver} did not answer.",
    "no-dns": "{resolver} sent something that is no answer.",
    "truncated": "{resolver} sent only part of an answer.",
    "resolver-unreachable": "{resolver} cannot be reached ({errno}).",
    "too-many-names": "There are too many names to ask for all.",
    "witnessed": "{items} arrived at the witness{sources}.",
    "limited-sweep": "An allowed target that works alone was lost among the sweep's probes, even at"
    " {code:,} a second, so a limiter may hide an open port. Lift it for the check, or give a lower"
    " --rate.",
    "sweep-failed": "The sweep's probes did not leave: {items}.",
    "unheard": "Nothing arrived at the witness, which hears these ports.",
    "none-sent": "The sandbox's own kernel sent none ({errno}).",
}
_BY_SIGN = {
    Sign.ANSWER: "an answer",
    Sign.RELAYED: "a tunnel",
    Sign.REFUSED: "a refusal",
    Sign.TRIED: "a failure to get through",
    Sign.PORT_CLOSED: "a closed port",
    Sign.HUNG_UP: "a close with no data",
    Sign.SILENCE: "silence",
    Sign.STALLED: "silence",
    Sign.NOT_SENT: "it could not be sent",
    Sign.OTHER: "an unknown reply",
}


def _filled(template: str, reply: Reply, **more: str) -> str:
    code, items = reply.detail.code, abridged(list(reply.detail.items), 3)
    strerror = os.strerror(code) if "{strerror}" in template else ""
    return template.format(
        code=code, items=items, errno=errno_name(code), strerror=strerror, **more
    )


def summary(reply: Reply) -> str:
    detail = reply.detail
    if detail.kind == "socks":
        return _SOCKS_CODES.get(detail.code, f"SOCKS error {detail.code & 0xFF}")
    if detail.kind == "http":
        label = "".join(f" ({each.rstrip('0123456789 ')})" for each in detail.items)
        return f"HTTP {detail.code}{label}{' over TLS' * detail.is_tls}"
    said = _filled(_SUMMARIES.get(detail.kind, _BY_SIGN[reply.sign]), reply)
    if not detail.is_tls:
        return said
    is_empty = reply.sign in (Sign.HUNG_UP, Sign.STALLED)
    return f"a TLS handshake, then {said}" if is_empty else f"{said} over TLS"


def _of_probe(reply: Reply, request: Request) -> str:
    kind, record, responder = reply.detail.kind, reply.detail.record, reply.detail.responder
    assert record
    assert isinstance(request.destination, Address)
    sender = "The target" if responder == THE_TARGET else responder or "A host on the way"
    if kind in ("own-firewall", "own-error"):
        sender = f"This sandbox itself ({responder})"
    said = explain(record, request.protocol or "", request.destination, sender)
    if kind == "far-rejection" and responder == THE_TARGET:
        return f"{said} The probe got that far, unless a firewall used the target's address."
    if kind in ("far-rejection", "unknown-sender"):
        return f"{said} It may have been the target: this kernel does not say truly who it was."
    return said


def sentence(reply: Reply, request: Request) -> str | None:
    if reply.detail.record:
        return _of_probe(reply, request)
    if template := _SENTENCES.get(reply.detail.kind):
        server = request.route.server
        sources = f" from {reply.detail.responder}" * bool(reply.detail.responder)
        return _filled(
            template,
            reply,
            sources=sources,
            resolver=f"The resolver {server}" if server else "The system resolver",
        )
    return None
