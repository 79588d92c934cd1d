"""What a proxy's own error says of the target. Nothing is sent."""

import pytest

from rawprobe._isolation.channels.proxy.replies import condensed, judge_failure
from rawprobe._isolation.middlebox.fingerprint import http_reply


@pytest.mark.parametrize(
    ("head", "kind"),
    [
        ("403 Forbidden\r\nX-Squid-Error: ERR_ACCESS_DENIED 0", "REJECTED"),
        ("503 X\r\nX-Squid-Error: ERR_CONNECT_FAIL 110", "SILENT"),
        ("503 X\r\nX-Squid-Error: ERR_CONNECT_FAIL 111", "RESET"),
        ("503 X\r\nX-Squid-Error: ERR_CONNECT_FAIL 61", "RESET"),
        ("503 X\r\nX-Squid-Error: ERR_CONNECT_FAIL 24", "FAILED"),
        ("502 X\r\nX-Squid-Error: ERR_READ_ERROR 0", "SILENT"),
        ("502 X\r\nX-Squid-Error: ERR_READ_ERROR 104", "RELAYED"),
        ("502 X\r\nx-squid-error: ERR_INVALID_RESP 0", "RELAYED"),
        ("500 Unable to connect", "SILENT"),
        ("503 Could not send data to remote server", "RELAYED"),
        ("503 Could not retrieve all the headers", "RELAYED"),
        ("502 X\r\nProxy-Status: p; error=destination_ip_prohibited", "REJECTED"),
        ("502 X\r\nProxy-Status: p; error=connection_refused", "RESET"),
        ("503 X\r\nProxy-Status: p; error=connection_limit_reached", "FAILED"),
        ("407 X\r\nX-Smokescreen-Error: denied", "REJECTED"),
    ],
)
def test_the_cause_is_read(head, kind):
    reply = condensed(http_reply(f"HTTP/1.1 {head}\r\nDate: now\r\n\r\n".encode()))
    assert judge_failure(reply)[0].name == kind
