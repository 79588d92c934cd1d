"""Proxy and DNS replies, generated and cut into pieces, with dnspython as the oracle for DNS."""

import ipaddress
import itertools
from collections import deque

import dns.flags
import dns.message
import dns.rrset
import pytest
from generated import examples
from hypothesis import given
from hypothesis import strategies as st

from rawprobe._evidence.replies import Sign
from rawprobe._evidence.requests import CONNECT, PLAIN_HTTP, PROXY, SOCKS5, Request, Route
from rawprobe._isolation.transports.proxy.client import ProxyClient
from rawprobe._isolation.transports.signs import datagram_reply
from rawprobe._net import dns as ours
from rawprobe._net.streams import Pacer, Stream
from rawprobe._policy.proxy_urls import parse_proxy
from rawprobe._report.wording.replies import summary

PIECES = (
    *(b"HTTP/1.1 ", b"HTTP/", b"200", b"403", b"100", b" OK", b"\r\n", b"\r\n\r\n", b"\n"),
    *(b"Server: a", b"\x05\x00", b"\x05\x02", b"\x01\x00", b"\x00\x01", b"\x00\x03", bytes(6)),
)
noise = st.lists(st.sampled_from(PIECES) | st.binary(min_size=1, max_size=3), max_size=10)
cuts = st.sets(st.integers(1, 120), max_size=8)
endings = st.sampled_from([None, TimeoutError, ConnectionResetError])


class Recording(Stream):
    """Plays back what a peer sent. Then it closes, or raises `ending`."""

    def __init__(self, pieces, ending):
        super().__init__(1)
        self.pieces, self._ending = deque(pieces), ending

    def connect(self, *_):
        yield from ()

    send = connect

    def _receive(self, depth):
        yield from ()
        if not self.pieces and self._ending:
            raise self._ending
        return self.pieces.popleft() if self.pieces else b""


def cut(data, places):
    ends = [0, *sorted(place for place in places if place < len(data)), len(data)]
    return [data[start:end] for start, end in itertools.pairwise(ends)]


def ask(way, pieces, ending=None):
    """The reply, and the bytes that were left for whoever speaks through the tunnel."""
    proxy, stream = parse_proxy("me:word@192.0.2.1:3128", ""), Recording(pieces, ending)
    talk = ProxyClient(proxy, proxy.host.first, 1, Pacer(None)).request(
        stream, Request(Route(PROXY, way, proxy), "a.example", "tcp", 80)
    )
    with pytest.raises(StopIteration) as done:
        next(talk)
    return done.value.value, stream._unread + b"".join(stream.pieces)


@examples(400)
@given(st.sampled_from([CONNECT, PLAIN_HTTP, SOCKS5]), noise, endings)
def test_any_bytes_give_a_reply_and_only_a_success_gives_a_tunnel(way, pieces, ending):
    reply, _ = ask(way, pieces, ending)
    assert summary(reply).isascii()
    assert summary(reply).isprintable()
    if reply.sign is Sign.RELAYED:
        assert (b"\x05\x00" if way == SOCKS5 else b" 2") in b"".join(pieces)


@examples(150)
@given(st.integers(200, 599), st.booleans(), st.sampled_from([b"\r\n", b"\n"]), cuts, endings)
def test_a_head_reads_the_same_however_it_is_cut(status, has_interim, newline, places, ending):
    lines = [b"HTTP/1.1 100 Continue", b""] * has_interim
    lines += [b"HTTP/1.0 %d Any" % status, b"server: lab", b"", b"SSH-2.0"]
    reply, rest = ask(CONNECT, cut(newline.join(lines), places), ending)
    assert (reply.status, reply.detail.server, rest) == (status, "lab", b"SSH-2.0")
    assert (reply.sign is Sign.RELAYED) == (status < 300)


@pytest.mark.parametrize("way", [CONNECT, PLAIN_HTTP])
def test_a_head_that_stalls_at_any_length_is_no_verdict(way):
    head = b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 403 Forbidden\r\nServer: lab\r\n\r\n"
    for length in range(1, len(head)):
        assert ask(way, [head[:length]], TimeoutError)[0].sign is Sign.NOT_SENT


@examples(100)
@given(
    st.sampled_from([b"\x01" + bytes(4), b"\x04" + bytes(16), b"\x03\x02ab"]), st.booleans(), cuts
)
def test_a_socks_success_reads_the_same_however_it_is_cut(bound, wants_login, places):
    greeting = b"\x05\x02\x01\x00" if wants_login else b"\x05\x00"
    reply, rest = ask(SOCKS5, cut(greeting + b"\x05\x00\x00" + bound + b"\x00\x50SSH", places))
    assert (reply.sign, rest) == (Sign.RELAYED, b"SSH")


def test_another_protocol_after_a_socks_greeting_is_no_refusal():
    assert ask(SOCKS5, [b"\x05\x00", b"HTTP/1.1 200 OK\r\n\r\n"])[0].sign is Sign.NOT_SENT


names = st.lists(st.text("abc0_", min_size=1, max_size=63), min_size=1, max_size=3).map(".".join)
records = st.one_of(
    st.ip_addresses(v=4).map(lambda address: ("A", str(address))),
    st.ip_addresses(v=6).map(lambda address: ("AAAA", str(address))),
    names.map(lambda name: ("CNAME", f"{name}.")),
    st.sampled_from([("TXT", '"abc"'), ("TXT", '"fifteen letters"')]),
)


@st.composite
def responses(draw):
    name = draw(names)
    message = dns.message.make_response(dns.message.from_wire(ours.query(name)))
    message.id = draw(st.integers(0, 65535))
    message.set_rcode(draw(st.integers(0, 15)))
    message.flags |= draw(st.sampled_from([0, dns.flags.TC]))
    for section in (message.answer, message.additional):
        for record in draw(st.lists(records, max_size=3)):
            section.append(dns.rrset.from_text(f"{name}.", 60, "IN", *record))
    return message


@examples(120)
@given(responses())
def test_a_response_reads_as_dnspython_wrote_it(message):
    parsed = ours.parse(message.to_wire())
    assert (parsed.id, parsed.code, parsed.is_response) == (message.id, message.rcode(), True)
    assert parsed.name == message.question[0].name.to_text(omit_final_dot=True)
    assert parsed.is_truncated == bool(message.flags & dns.flags.TC)
    written = [ipaddress.ip_address(r[0].address) for r in message.answer if r.rdtype in (1, 28)]
    unmapped = [getattr(address, "ipv4_mapped", None) or address for address in written]
    assert [address.packed for address in parsed.addresses] == [a.packed for a in unmapped]


@examples(150)
@given(responses(), st.lists(st.tuples(st.integers(0, 400), st.binary(max_size=3)), max_size=3))
def test_a_damaged_response_invents_no_address(message, damage):
    wire = bytearray(message.to_wire())
    for place, patch in damage:
        wire[place % len(wire) : place % len(wire) + 1] = patch
    parsed = ours.parse(bytes(wire))
    assert parsed is None or all(address.packed in wire for address in parsed.addresses)
    for port in (53, 123):
        assert summary(datagram_reply(bytes(wire), "a.example", port)).isprintable()
