"""What a UDP probe carries. Most servers ignore anything but a request in their own protocol."""

import os

from . import dns

DNS_PORT, NTP_PORT = 53, 123
ANY_PORT = 0
PROBE_NAME = "example.com"
GREETING = b"rawprobe\n"


def default_payloads() -> dict[int, bytes]:
    # An NTP version 4 client request; the server copies the last eight bytes into its reply.
    ntp_request = b"\x23" + bytes(39) + os.urandom(8)
    return {DNS_PORT: dns.query(PROBE_NAME), NTP_PORT: ntp_request, ANY_PORT: GREETING}
