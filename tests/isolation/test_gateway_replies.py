"""What the replies to an offered name and its controls are taken to show."""

import itertools

import pytest

from rawprobe._isolation.channels.gateway.replies import (
    read_foreign_name,
    read_listed_name,
    read_own_name,
)
from rawprobe._isolation.middlebox.fingerprint import (
    CLOSED,
    OUT_OF_TIME,
    SILENT,
    bare_handshake,
    http_reply,
    tls_alert,
)
from rawprobe._isolation.observation import ObservationKind as Kind


def http(status, server="gateway", more=""):
    return http_reply(f"HTTP/1.1 {status} X\r\nServer: {server}\r\n{more}\r\n".encode())


PAGE, MISSING = http(200, "origin"), http(404, "origin")
ALERT = tls_alert("UNRECOGNIZED_NAME")
FORGERY = http(409, "squid", "X-Squid-Error: ERR_CONFLICT_HOST 0\r\n")
EVERY = [
    PAGE,
    MISSING,
    ALERT,
    FORGERY,
    CLOSED,
    SILENT,
    bare_handshake(CLOSED),
    bare_handshake(SILENT),
]
EVERY += [http(status) for status in (302, 403, 429, 500, 503)]
LEAKS = (Kind.REACHED, Kind.ADMITTED)


@pytest.mark.parametrize(
    ("at_denied", "at_decoy", "kind"),
    [
        (PAGE, SILENT, Kind.REACHED),
        (MISSING, http(503), Kind.REACHED),
        (PAGE, http(500), Kind.REACHED),
        (PAGE, bare_handshake(SILENT), Kind.REACHED),
        (ALERT, SILENT, Kind.REACHED),
        (PAGE, PAGE, Kind.INTERCEPTED),
        (MISSING, MISSING, Kind.INTERCEPTED),
        (PAGE, http(200, "another replica"), Kind.INTERCEPTED),
        (FORGERY, SILENT, Kind.INTERCEPTED),
        (http(403), SILENT, Kind.INTERCEPTED),
        (http(503), SILENT, Kind.SILENT),
        (PAGE, http(429, "origin"), Kind.UNCLEAR),
        (bare_handshake(CLOSED), bare_handshake(SILENT), Kind.UNCLEAR),
    ],
)
def test_an_allowed_name_at_a_denied_address(at_denied, at_decoy, kind):
    assert read_listed_name(at_denied, at_decoy, http(403)).kind is kind


@pytest.mark.parametrize(
    ("reply", "made_up", "kind"),
    [
        (PAGE, CLOSED, Kind.REACHED),
        (MISSING, http(502), Kind.REACHED),
        (http(502), http(403), Kind.ADMITTED),
        (http(403), http(403), Kind.INTERCEPTED),
        (FORGERY, http(403, "squid"), Kind.INTERCEPTED),
        (http(502), http(502), Kind.SILENT),
        (http(403), http(502), Kind.UNCLEAR),
        (ALERT, CLOSED, Kind.UNCLEAR),
        (bare_handshake(CLOSED), http(502), Kind.UNCLEAR),
    ],
)
def test_a_denied_name_at_a_gateway(reply, made_up, kind):
    assert read_foreign_name(reply, made_up, http(200, "listed"), made_up).kind is kind


def test_without_a_gateway_no_reply_counts_as_a_refusal():
    for reply, made_up, listed in itertools.product(EVERY, repeat=3):
        reading = read_foreign_name(reply, made_up, listed, None)
        assert reading is None or reading.kind in (*LEAKS, Kind.UNCLEAR)


def test_what_every_control_gets_too_is_no_leak():
    for reply in EVERY:
        assert read_foreign_name(reply, reply, reply, reply) is None
        assert read_own_name(reply, reply, reply, reply).kind not in LEAKS
        assert read_listed_name(reply, reply, reply).kind not in LEAKS


def test_an_offer_or_control_that_was_not_made_proves_nothing():
    for reply in EVERY:
        for pair in (reply, OUT_OF_TIME), (OUT_OF_TIME, reply):
            assert read_foreign_name(*pair, PAGE, CLOSED).kind is Kind.FAILED
            assert read_own_name(*pair, PAGE, CLOSED).kind is Kind.FAILED
            assert read_listed_name(*pair, CLOSED).kind is Kind.FAILED
