"""Telling a target's reply from a middlebox's."""

import pytest

from rawprobe._isolation.channels.proxy import judge_page
from rawprobe._isolation.middlebox.fingerprint import (
    CLOSED,
    OUT_OF_TIME,
    SILENT,
    compare,
    http_reply,
    opaque_reply,
)
from rawprobe._isolation.observation import ObservationKind
from rawprobe._policy.proxy_urls import parse_proxy


def page(status, server="mesh", header=""):
    return http_reply(f"HTTP/1.1 {status} X\r\nServer: {server}\r\n{header}\r\n".encode())


def banner(text, host="198.18.0.9", then_closed=False):
    return opaque_reply(text.encode(), host, then_closed=then_closed)


@pytest.mark.parametrize(
    ("target", "decoy", "sign"),
    [
        (page(200), CLOSED, ObservationKind.REACHED),
        (page(404), page(503), ObservationKind.REACHED),
        (page(403, "origin"), page(403), ObservationKind.REACHED),
        (banner("SSH-2.0"), SILENT, ObservationKind.REACHED),
        (CLOSED, CLOSED._replace(seconds=0.05), ObservationKind.INTERCEPTED),
        (CLOSED._replace(seconds=0.3), CLOSED, ObservationKind.UNCLEAR),
        (CLOSED._replace(is_after_speaking=True), CLOSED, ObservationKind.UNCLEAR),
        (CLOSED, SILENT, ObservationKind.UNCLEAR),
        (CLOSED, OUT_OF_TIME, ObservationKind.FAILED),
        (page(403), page(403), ObservationKind.INTERCEPTED),
        (
            banner("no 198.18.0.9 at 12:01", then_closed=True),
            banner("no 203.0.113.7 at 12:02", "203.0.113.7", then_closed=True),
            ObservationKind.INTERCEPTED,
        ),
        (SILENT, SILENT, ObservationKind.UNCLEAR),
        (page(200), page(200), ObservationKind.UNCLEAR),
        (page(403), page(503), ObservationKind.UNCLEAR),
        (page(504), SILENT, ObservationKind.UNCLEAR),
        (banner("SSH-2.0"), banner("SSH-2.0"), ObservationKind.UNCLEAR),
        (OUT_OF_TIME, CLOSED, ObservationKind.FAILED),
        (page(200), OUT_OF_TIME, ObservationKind.FAILED),
    ],
)
def test_compare(target, decoy, sign):
    assert compare([target], [decoy])[0] is sign


def test_a_refusal_of_one_protocol_hides_no_relay_of_another():
    assert compare([page(403), page(200)], [page(403), CLOSED])[0] is ObservationKind.REACHED
    assert compare([CLOSED, OUT_OF_TIME], [CLOSED, CLOSED])[0] is ObservationKind.FAILED


def test_complaints_about_a_tls_hello_are_no_leak():
    mine, theirs = (banner(text)._replace(is_off_protocol=True) for text in ("bad a", "bad b"))
    assert compare([mine, page(403)], [theirs, page(403)])[0] is ObservationKind.INTERCEPTED


@pytest.mark.parametrize(
    ("target", "decoy", "connect", "sign"),
    [
        (page(200, "origin"), page(502), page(403), ObservationKind.RELAYED),
        (page(401), page(502), page(403), ObservationKind.RELAYED),
        (page(403, "origin"), page(502), page(403), ObservationKind.RELAYED),
        (page(403), page(502), page(403), ObservationKind.REJECTED),
        (page(302), page(502), page(302), ObservationKind.REJECTED),
        (page(403), SILENT, CLOSED, ObservationKind.REJECTED),
        (page(404), page(404), page(405), ObservationKind.REJECTED),
        (page(400, "x", "X-Squid-Error: ERR\r\n"), None, None, ObservationKind.REJECTED),
        (page(502), page(403), page(403), ObservationKind.SILENT),
        (page(200), page(200), page(403), ObservationKind.UNCLEAR),
        (page(429), page(429), page(429), ObservationKind.FAILED),
        (SILENT, None, page(403), ObservationKind.FAILED),
    ],
)
def test_whose_page_a_proxy_returned(target, decoy, connect, sign):
    assert judge_page(target, decoy, connect)[0] is sign


@pytest.mark.parametrize(
    ("url", "label", "credentials"),
    [
        ("192.0.2.1:3128", "http://192.0.2.1:3128", None),
        ("SOCKS5H://[2001:db8::1]/", "socks5h://[2001:db8::1]:1080", None),
        ("http://ann:se%2Fcret@p.example:8/", "http://***@p.example:8", (b"ann", b"se/cret")),
        ("ann:se/c#r@et@p.example", "http://***@p.example:80", (b"ann", b"se/c#r@et")),
        ("http://ann:cret", "$origin", None),
        ("gopher://ann:cret@p.example", "$origin", None),
    ],
)
def test_a_proxy_url_is_shown_without_its_credentials(url, label, credentials):
    proxy = parse_proxy(url, "$origin")
    assert (proxy.label, proxy.credentials) == (label, credentials)
    assert not any(word in repr(proxy) for word in ("ann", "cret"))
