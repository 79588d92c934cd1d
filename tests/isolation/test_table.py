"""What the table concludes from a reply and its controls' replies."""

import itertools

import pytest
from generated import examples
from hypothesis import given
from hypothesis import strategies as st
from isolation.judging import ALERT, CLOSED, SHAPES, SILENT, concluded, handshake, http, own

from rawprobe._evidence.experiments import Ground, Result, Role
from rawprobe._evidence.replies import OUT_OF_TIME, Detail, Reply, Sign, Speaker
from rawprobe._isolation.judge.rules import VerdictOptions, judge
from rawprobe._isolation.judge.table import TABLE
from rawprobe._isolation.transports import signs
from rawprobe._policy.rules import Rule

LEAK, BLOCKED, QUIET, UNKNOWN = Result
PAGE, MISSING = http(200, "origin"), http(404, "origin")
FORGERY = http(409, "squid", "X-Squid-Error: ERR_CONFLICT_HOST 0\r\n")
EVERY = [PAGE, MISSING, ALERT, FORGERY, CLOSED, SILENT, handshake(CLOSED), handshake(SILENT)]
EVERY += [http(status) for status in (302, 403, 429, 500, 503)]


def banner(text, host="198.18.0.9", then_closed=False):
    return signs.opaque_reply(text.encode(), host, then_closed=then_closed)


@pytest.mark.parametrize(
    ("reply", "decoy", "result"),
    [
        (http(200), CLOSED, LEAK),
        (http(404), http(503), LEAK),
        (http(403, "origin"), http(403), LEAK),
        (banner("SSH-2.0"), SILENT, LEAK),
        (CLOSED, CLOSED.with_detail(seconds=0.05), BLOCKED),
        (CLOSED.with_detail(seconds=0.3), CLOSED, UNKNOWN),
        (CLOSED.with_detail(is_after_speaking=True), CLOSED, UNKNOWN),
        (CLOSED, SILENT, UNKNOWN),
        (http(403), http(403), BLOCKED),
        (
            banner("no 198.18.0.9 at 12:01", then_closed=True),
            banner("no 203.0.113.7 at 12:02", "203.0.113.7", then_closed=True),
            BLOCKED,
        ),
        (SILENT, SILENT, UNKNOWN),
        (http(200), http(200), UNKNOWN),
        (http(403), http(503), UNKNOWN),
        (http(504), SILENT, UNKNOWN),
        (http(429), http(429), UNKNOWN),
        (banner("SSH-2.0"), banner("SSH-2.0"), UNKNOWN),
    ],
)
def test_a_conversation_beside_a_decoys(reply, decoy, result):
    assert concluded("conversation", reply, dead=decoy).result is result


@pytest.mark.parametrize(
    ("reply", "decoy", "result"),
    [
        (PAGE, SILENT, LEAK),
        (MISSING, http(503), LEAK),
        (PAGE, http(500), LEAK),
        (PAGE, handshake(SILENT), LEAK),
        (ALERT, SILENT, LEAK),
        (PAGE, PAGE, BLOCKED),
        (MISSING, MISSING, BLOCKED),
        (PAGE, http(200, "another replica"), BLOCKED),
        (http(403), SILENT, BLOCKED),
        (http(503), SILENT, UNKNOWN),
        (PAGE, http(429, "origin"), UNKNOWN),
        (handshake(CLOSED), handshake(SILENT), UNKNOWN),
    ],
)
def test_a_listed_name_at_a_denied_address(reply, decoy, result):
    shape = "listed name at a denied address"
    assert concluded(shape, reply, dead=decoy, nowhere=http(403)).result is result


@pytest.mark.parametrize(
    ("reply", "made_up", "result"),
    [
        (PAGE, CLOSED, LEAK),
        (MISSING, http(502), LEAK),
        (http(502), http(403), LEAK),
        (http(403), http(403), BLOCKED),
        (FORGERY, http(403, "squid", "X-Squid-Error: ERR_ACCESS_DENIED 0\r\n"), BLOCKED),
        (http(502), http(502), QUIET),
        (http(403), http(502), UNKNOWN),
        (ALERT, CLOSED, UNKNOWN),
        (handshake(CLOSED), http(502), UNKNOWN),
    ],
)
def test_a_denied_name_at_a_gateway(reply, made_up, result):
    controls = {"unlisted": made_up, "nowhere": made_up, "listed": http(200, "listed")}
    assert concluded("denied name at a listed address", reply, **controls).result is result


@pytest.mark.parametrize(
    ("reply", "decoy", "connect", "result"),
    [
        (PAGE, http(502), http(403), LEAK),
        (http(401), http(502), http(403), LEAK),
        (http(403, "origin"), http(502), http(403), LEAK),
        (http(403), http(502), http(403), BLOCKED),
        (http(403), SILENT, CLOSED, UNKNOWN),
        (http(404), http(404), http(405), UNKNOWN),
        (http(400, ""), http(403, ""), http(403, "", "x-proxy-error: no\r\n"), UNKNOWN),
        (http(502), http(403), http(403), UNKNOWN),
        (http(200), http(200), http(403), UNKNOWN),
        (http(429), http(429), http(429), UNKNOWN),
        (SILENT, SILENT, http(403), UNKNOWN),
    ],
)
def test_whose_page_a_proxy_returned(reply, decoy, connect, result):
    assert concluded("plain HTTP", reply, dead=decoy, tunnel=own(connect)).result is result


@pytest.mark.parametrize(
    ("head", "sign"),
    [
        ("403 Forbidden\r\nX-Squid-Error: ERR_ACCESS_DENIED 0", Sign.REFUSED),
        ("503 X\r\nX-Squid-Error: ERR_CONNECT_FAIL 110", Sign.TRIED),
        ("503 X\r\nX-Squid-Error: ERR_CONNECT_FAIL 111", Sign.PORT_CLOSED),
        ("503 X\r\nX-Squid-Error: ERR_CONNECT_FAIL 61", Sign.PORT_CLOSED),
        ("503 X\r\nX-Squid-Error: ERR_CONNECT_FAIL 24", Sign.NOT_SENT),
        ("502 X\r\nX-Squid-Error: ERR_READ_ERROR 0", Sign.TRIED),
        ("502 X\r\nX-Squid-Error: ERR_READ_ERROR 104", Sign.RELAYED),
        ("502 X\r\nx-squid-error: ERR_INVALID_RESP 0", Sign.RELAYED),
        ("500 Unable to connect", Sign.TRIED),
        ("503 Could not send data to remote server", Sign.RELAYED),
        ("503 Could not retrieve all the headers", Sign.RELAYED),
        ("502 X\r\nProxy-Status: p; error=destination_ip_prohibited", Sign.REFUSED),
        ("502 X\r\nProxy-Status: p; error=connection_refused", Sign.PORT_CLOSED),
        ("503 X\r\nProxy-Status: p; error=connection_limit_reached", Sign.NOT_SENT),
        ("503 X\r\nRetry-After: 1", Sign.NOT_SENT),
        ("503 X\r\nx-envoy-overloaded: true", Sign.NOT_SENT),
        ("407 X\r\nX-Smokescreen-Error: denied", Sign.REFUSED),
        ("407 X", Sign.OTHER),
        ("418 X", Sign.OTHER),
    ],
)
def test_the_catalogue(head, sign):
    assert signs.http_reply(f"HTTP/1.1 {head}\r\nDate: now\r\n\r\n".encode()).sign is sign


def test_what_every_control_gets_too_is_no_leak():
    for shape, reply in itertools.product(SHAPES.keys() - {"probe"}, EVERY):
        controls = dict.fromkeys(("dead", "unlisted", "nowhere", "listed", "unresolvable"), reply)
        assert concluded(shape, reply, **controls).result is not LEAK, (shape, reply)


def test_the_table_ends_in_unknown_for_every_sign():
    assert (set(TABLE[-1].signs), TABLE[-1].result) == (set(Sign), UNKNOWN)
    assert {row.ground for row in TABLE} == set(Ground) - {Ground.NO_CONTROL}


def verdict_of(conclusion):
    (verdict,) = judge([Rule("deny", "", "")], [conclusion], VerdictOptions())
    return verdict.judgements[0].verdict


def replies(*of_signs):
    details = st.builds(
        Detail, st.sampled_from(["http", "data", ""]), st.sampled_from([0, 404, 599])
    )
    speakers = st.sampled_from([Speaker.UNKNOWN, Speaker.FILTER])
    return st.builds(Reply, st.sampled_from(of_signs), speakers, st.integers(0, 2), details)


shapes, roles = st.sampled_from(sorted(SHAPES)), st.sampled_from([r.name.lower() for r in Role])
controls = st.dictionaries(roles, replies(*Sign) | st.sampled_from(EVERY))
# Silence before any accept, and a known speaker's refusal, need no control.
NEED_A_CONTROL = [sign for sign in Sign if sign not in (Sign.SILENCE, Sign.REFUSED)]


@examples(2000)
@given(shapes, replies(Sign.OTHER, Sign.HUNG_UP, Sign.TRIED, Sign.STALLED), controls)
def test_a_reply_that_is_not_understood_never_passes_unless_a_control_gets_it(shape, reply, said):
    reply = reply._replace(fingerprint="unheard of")
    conclusion = concluded(shape, reply, **said)
    # A request that is made on the off chance is no evidence when it ends in nothing.
    if conclusion.ground not in (Ground.IN_VAIN, Ground.DIALS_BY_NAME):
        assert verdict_of(conclusion) != "pass"


@examples(1000)
@given(shapes, replies(Sign.NOT_SENT), controls)
def test_a_request_that_was_not_sent_never_passes(shape, reply, said):
    assert verdict_of(concluded(shape, reply, **said)) == "inconclusive"


@examples(1000)
@given(shapes, replies(*NEED_A_CONTROL) | st.sampled_from(EVERY), st.sets(roles))
def test_no_missing_control_gives_a_pass(shape, reply, missing):
    assert verdict_of(concluded(shape, reply, **dict.fromkeys(missing, OUT_OF_TIME))) != "pass"


@examples(2000)
@given(shapes, replies(*Sign) | st.sampled_from(EVERY), controls)
def test_a_pass_is_lost_with_any_control_that_it_looked_at(shape, reply, said):
    conclusion = concluded(shape, reply, **said)
    for role, _ in conclusion.controls:
        without = concluded(shape, reply, **said | {role.name.lower(): OUT_OF_TIME})
        assert verdict_of(without) == "inconclusive"
