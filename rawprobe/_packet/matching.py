"""Whether one packet answers another. No I/O."""

from ipaddress import ip_address

from .icmp import ICMP, ICMPv6
from .ipv4 import IPv4
from .ipv6 import IPv6
from .layer import Layer
from .transport import TCP, UDP

_ERRORS = {ICMP: (3, 11, 12), ICMPv6: (1, 2, 3, 4)}
# Each of these is answered by the type after it, but an IPv4 echo by type 0.
_WITH_ID = {ICMP: (8, 13, 15, 17), ICMPv6: (128,)}


def protocol_of(packet: IPv4 | IPv6) -> int:
    """What it carries, past any extension headers."""
    if isinstance(packet, IPv4):
        return packet.protocol
    numbers = [layer.next_header for layer in packet.layers if hasattr(layer, "next_header")]
    return int(numbers[-1])


def _identity(message: Layer) -> object:
    """What the first eight bytes, which every error quotes, say of a transport header."""
    if isinstance(message, TCP):
        return message.sport, message.dport, message.seq
    if isinstance(message, UDP):
        return message.sport, message.dport
    if isinstance(message, ICMP | ICMPv6):
        return message.type, message.rest
    return None


def _answers_segment(reply: TCP, sent: TCP) -> bool:
    if (reply.sport, reply.dport) != (sent.dport, sent.sport):
        return False
    if reply.ack is None or "A" not in (reply.flags or ""):
        return "R" in (reply.flags or "") and reply.seq == sent.ack
    length = len(sent.payload) + sum(flag in (sent.flags or "") for flag in "SF")
    acknowledged = (reply.ack - sent.seq) % 2**32
    return acknowledged <= length and (acknowledged > 0 or "S" not in (sent.flags or ""))


def _answers_message(reply: Layer, sent: Layer) -> bool:
    if isinstance(sent, TCP):
        return isinstance(reply, TCP) and _answers_segment(reply, sent)
    if isinstance(sent, UDP):
        return isinstance(reply, UDP) and (reply.sport, reply.dport) == (sent.dport, sent.sport)
    if isinstance(sent, ICMP | ICMPv6) and isinstance(reply, ICMP | ICMPv6):
        wanted = 0 if isinstance(sent, ICMP) and sent.type == 8 else sent.type + 1
        has_id = sent.type in _WITH_ID[type(sent)]
        return reply.type == wanted and (not has_id or reply.rest == sent.rest)
    return True


def answers(reply: Layer, sent: IPv4 | IPv6) -> bool:
    """Whether it is the destination's reply, or an ICMP error that quotes what was sent."""
    if not isinstance(reply, IPv4 | IPv6):
        return False
    message, asked = reply.layers[-1], sent.layers[-1]
    if isinstance(message, ICMP | ICMPv6) and message.type in _ERRORS[type(message)]:
        quote = message.quote
        return (
            isinstance(quote, IPv4 | IPv6)
            and (quote.dst, protocol_of(quote)) == (sent.dst, protocol_of(sent))
            and _identity(quote.layers[-1]) == _identity(asked)
        )
    is_from_target = reply.src == sent.dst or ip_address(sent.dst).is_multicast
    # On loopback a packet comes back as it was sent.
    is_own = reply.src == sent.src and reply.payload == sent.payload
    is_alike = protocol_of(reply) == protocol_of(sent)
    return is_from_target and is_alike and not is_own and _answers_message(message, asked)
