"""One plain sentence for each way a probe can end."""

import errno
import os
import sys

from .._icmp_names import CODE_NAMES
from .._net.addresses import Address
from .outcome import Cause, Outcome, Row

INTERRUPTED = "The run was interrupted first."
ICMP_FIXES = (
    "allow ping sockets with `sysctl -w net.ipv4.ping_group_range='0 2147483647'`,"
    " or run with CAP_NET_RAW"
    if sys.platform == "linux"
    else "allow ICMP sockets in the sandbox's profile"
)
SYN_FIXES = (
    "run with CAP_NET_RAW (on macOS, as root), or leave out `syn` to use connect probes,"
    " which need no privilege"
)

_ANSWERS = {
    "icmp": "answered the ping",
    "tcp": "accepted the connection",
    "udp": "answered with data",
    "syn": "answered with a SYN-ACK",
}
_TCP = ("tcp", "syn")
_DENIALS = {
    errno.EPERM: "A local firewall or seccomp refused it",
    errno.EACCES: "A prohibit route or a local policy refused it",
    errno.EINVAL: "A blackhole route discarded it",
    errno.ENETUNREACH: "There is no route to it",
    errno.EHOSTUNREACH: "An unreachable route refused it",
    errno.EADDRNOTAVAIL: "There is no source address to send it from",
    errno.EAFNOSUPPORT: "This address family is not available",
    errno.ENETDOWN: "The interface is down",
}
_FAILURES = {
    Cause.NO_ICMP_SOCKET: f"No ICMP socket can be opened; {ICMP_FIXES}.",
    Cause.REPLY_DROPPED: "The receive buffer overflowed, so a reply may be lost; lower the rate.",
    Cause.RECV_FAILED: "It was sent, but this process is not allowed to hear every kind of reply.",
    Cause.OWN_PORT: "The port is held by the probing socket itself.",
}


def errno_name(number: int | None) -> str:
    return errno.errorcode.get(number or 0, f"errno {number}")


def _icmp_error(row: Row, family: int) -> str:
    if row.icmp_type is None:
        return errno_name(row.errno)
    name = CODE_NAMES.get((family, row.icmp_type, row.icmp_code or 0), "error")
    mtu = f", MTU {row.detail}" if row.detail else ""
    return f"ICMP {name} (type {row.icmp_type}, code {row.icmp_code}{mtu})"


def _denial(row: Row, protocol: str, address: Address) -> str:
    if address.is_multicast and protocol in _TCP:
        return "TCP cannot connect to a multicast address"
    if row.errno == errno.EACCES and address.family == 4 and protocol != "tcp":
        return "A prohibit route or local policy refused it, or it is a broadcast address"
    return _DENIALS.get(row.errno or 0, "This machine's kernel refused it")


def explain(row: Row, protocol: str, address: Address, sender: str) -> str:
    """`sender` names whoever replied, as the subject of a sentence."""
    match row.outcome:
        case Outcome.ANSWERED:
            return f"{sender} {_ANSWERS[protocol]}."
        case Outcome.CLOSED if protocol in _TCP:
            return "A TCP reset came back, from the target or from a firewall."
        case Outcome.CLOSED:
            return f"{sender} sent ICMP port unreachable."
        case Outcome.REJECTED:
            return f"{sender} sent {_icmp_error(row, address.family)}."
        case Outcome.EXPIRED:
            return f"{sender} reported that the TTL ran out."
        case Outcome.DENIED:
            return f"{_denial(row, protocol, address)} ({errno_name(row.errno)})."
        case Outcome.TIMEOUT if row.answered_late:
            return "The target replied, but only after the timeout."
        case Outcome.TIMEOUT if row.saw_stray:
            return "A reply came back damaged, or from another address or port."
        case Outcome.TIMEOUT:
            return "Nothing came back."
        case Outcome.UNSENT:
            return INTERRUPTED
        case Outcome.ERROR if row.detail != Cause.ERRNO:
            return _FAILURES[Cause(row.detail)]
        case Outcome.ERROR:
            return f"It failed locally: {os.strerror(row.errno or 0)} ({errno_name(row.errno)})."
