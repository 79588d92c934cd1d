"""What a UDP probe carries. Most servers ignore anything but a request in their own protocol."""

import os

from . import dns

DNS_PORT, NTP_PORT, QUIC_PORT = 53, 123, 443
ANY_PORT = 0
PROBE_NAME = "example.com"
GREETING = b"rawprobe\n"

_QUIC_DATAGRAM = 1200  # servers drop a smaller first one (RFC 9000, 14.1)
_QUIC_RESERVED_VERSION = b"\x1a\x2a\x3a\x4a"  # RFC 9000, 15


def quic_initial() -> bytes:
    """An Initial of a version that nobody speaks, which a server answers with those that it does.

    That keeps no state, so every copy is answered. One of version 1 is answered only once, and
    after that the server takes it for a duplicate: an open port would then look shut.
    """
    connection_ids = b"\x08" + os.urandom(8) + b"\x08" + os.urandom(8)
    header = b"\xc0" + _QUIC_RESERVED_VERSION + connection_ids + b"\0"  # and no token
    length = _QUIC_DATAGRAM - len(header) - 2
    return header + (0x4000 | length).to_bytes(2) + bytes(length)


def default_payload(port: int) -> bytes:
    if port == NTP_PORT:
        # A version 4 client request; the server copies the last eight bytes into its reply.
        return b"\x23" + bytes(39) + os.urandom(8)
    if port == QUIC_PORT:
        return quic_initial()
    return dns.query(PROBE_NAME) if port == DNS_PORT else GREETING


def default_payloads() -> dict[int, bytes]:
    return {port: default_payload(port) for port in (DNS_PORT, NTP_PORT, QUIC_PORT, ANY_PORT)}
