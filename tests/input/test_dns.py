"""DNS messages, with dnspython as the oracle."""

import random

import dns.message
import dns.rcode
import dns.rrset
import pytest

from rawprobe._net import dns as ours

ADDRESSES = ["192.0.2.1", "2001:db8::1"]


@pytest.fixture
def request_message():
    return dns.message.make_query("www.a.example", "A", id=7)


@pytest.fixture
def response(request_message):
    message = dns.message.make_response(request_message)
    message.answer += [
        dns.rrset.from_text("www.a.example.", 60, "IN", "CNAME", "b.a.example."),
        dns.rrset.from_text("b.a.example.", 60, "IN", "A", ADDRESSES[0]),
        dns.rrset.from_text("b.a.example.", 60, "IN", "AAAA", ADDRESSES[1]),
    ]
    return message.to_wire()


def test_a_query():
    (question,) = dns.message.from_wire(ours.query("a.example.", ours.AAAA)).question
    assert question.to_text() == "a.example. IN AAAA"


def test_a_refusal_answers_its_request_in_no_more_bytes(request_message):
    wire = request_message.to_wire()
    refusal = ours.refusal(ours.parse(wire))
    parsed = dns.message.from_wire(refusal)
    assert request_message.is_response(parsed)
    assert (parsed.rcode(), len(refusal)) == (dns.rcode.REFUSED, len(wire))


def test_a_response_cut_at_every_length(request_message, response):
    question_end = len(request_message.to_wire())
    ends = [response.index(bytes([192, 0, 2, 1])) + 4, len(response)]
    for length in range(len(response) + 1):
        message = ours.parse(response[:length])
        if length < question_end:
            assert message is None
            continue
        assert (message.id, message.name, message.code_name) == (7, "www.a.example", "NOERROR")
        assert list(map(str, message.addresses)) == ADDRESSES[: sum(length >= e for e in ends)]


def test_damage_invents_no_address(response):
    rng = random.Random(1)
    for _ in range(5000):
        damaged = bytearray(response)
        for _ in range(3):
            damaged[rng.randrange(len(damaged))] = rng.choice([0, 0xC0, 0xFF, rng.randrange(256)])
        message = ours.parse(bytes(damaged))
        assert message is None or all(address.packed in damaged for address in message.addresses)


def test_txt_records_are_told_apart_and_their_text_is_not_kept(request_message):
    def parsed(*texts):
        message = dns.message.make_response(request_message)
        message.answer.append(dns.rrset.from_text("www.a.example.", 60, "IN", "TXT", *texts))
        return ours.parse(message.to_wire())

    assert set(parsed("first").text_hashes) < set(parsed("first", "second").text_hashes)
    assert "first" not in repr(parsed("first"))
