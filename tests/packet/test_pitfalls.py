"""Mistakes that other packet libraries have made."""

import json
import random

import pytest
from packet.samples import (
    A4,
    A6,
    B4,
    B6,
    C4,
    C6,
    LABELS,
    PROBE4,
    PROBE6,
    SAMPLES,
    SYN,
    V4,
    V6,
    mutations,
)

import rawprobe.packet
from rawprobe import _wire
from rawprobe.packet import (
    ICMP,
    TCP,
    UDP,
    ICMPv6,
    IPv4,
    IPv6,
    IPv6Fragment,
    IPv6HopByHop,
    IPv6Routing,
    PacketError,
    checksum,
    parse,
)


def plain_checksum(data):
    total = sum(data[::2]) * 256 + sum(data[1::2])
    while total >> 16:
        total = (total & 0xFFFF) + (total >> 16)
    return total ^ 0xFFFF


@pytest.mark.parametrize("function", [checksum, _wire.portable_checksum])
def test_odd_lengths_and_unaligned_buffers_on_every_path(function):
    assert function(b"\x45\x00") == 0xBAFF
    for data in (random.Random(1).randbytes(70000), b"\xff" * 70000, bytes(70000)):
        for start in range(9):
            for length in [*range(270), 1499, 1500, 65535]:
                piece = memoryview(data)[start : start + length]
                assert function(piece) == plain_checksum(piece), (start, length)


@pytest.mark.parametrize("ip", [V4, V6])
def test_a_udp_checksum_that_sums_to_zero_is_sent_as_ffff(ip):
    cancelling = (ip / UDP() / bytes(2))[UDP].checksum.to_bytes(2)
    datagram = parse(ip / UDP() / cancelling)[UDP]
    assert (datagram.checksum, datagram.checksum_status) == (0xFFFF, "right")


def test_tcp_accepts_either_zero():
    cancelling = (V4 / TCP() / bytes(2))[TCP].checksum.to_bytes(2)
    assert (V4 / TCP() / cancelling)[TCP].checksum == 0
    assert parse(V4 / TCP(checksum=0xFFFF) / cancelling).checksums_ok


def test_a_udp_checksum_of_zero_is_absent_in_ipv4_and_wrong_in_ipv6():
    over4, over6 = (parse(ip / UDP(checksum=0) / b"x") for ip in (V4, V6))
    assert (over4[UDP].checksum_status, over4.checksums_ok) == ("absent", True)
    assert (over6[UDP].checksum_status, over6.checksums_ok) == ("wrong", False)


@pytest.mark.parametrize("cls", [TCP, UDP, ICMPv6])
@pytest.mark.parametrize(
    ("fields", "final"),
    [
        ({"type": 0, "addresses": [A6, C6]}, C6),
        ({"type": 2, "addresses": [C6]}, C6),
        ({"type": 4, "addresses": [C6, B6]}, C6),
        (
            {"type": 3, "segments_left": 1, "type_data": 8 << 24, "data": bytes(7) + b"\5"},
            "2001:db8::5",
        ),
        ({"type": 3, "segments_left": 1, "data": bytes(8)}, B6),
        ({"type": 0, "addresses": [C6], "segments_left": 0}, B6),
        ({"type": 0, "segments_left": 1}, B6),
        ({"type": 253, "addresses": [C6]}, B6),
    ],
)
def test_the_pseudo_header_has_the_final_destination(cls, fields, final):
    routed = parse(V6 / IPv6Routing(**fields) / cls() / b"x")[cls]
    assert routed.checksum == (V6.replace(dst=final) / cls() / b"x")[cls].checksum
    assert routed.checksum_status == "right"


@pytest.mark.parametrize(("pointer", "final"), [(4, C4), (8, B4)])
def test_so_it_has_on_an_ipv4_source_route(pointer, final):
    routed = V4.replace(options=[("strict_source_route", (pointer, [C4]))]) / UDP()
    assert routed[UDP].checksum == (V4.replace(dst=final) / UDP())[UDP].checksum


@pytest.mark.parametrize("inner", [TCP(), UDP(), IPv6HopByHop() / TCP()])
def test_a_later_fragment_has_no_transport_header(inner):
    for headers in (V4.replace(fragment_offset=8), V6 / IPv6Fragment(fragment_offset=8)):
        packet = parse(headers / inner)
        assert list(map(type, packet.layers)) == list(map(type, headers.layers))
        assert (len(packet.layers[-1].payload), packet.problem) == (len(inner), None)


def test_a_first_fragment_has_one_and_its_checksum_is_not_judged():
    for headers in (V4.replace(more_fragments=True), V6 / IPv6Fragment(more_fragments=True)):
        packet = parse(headers / UDP(dport=53, length=3000, checksum=1) / bytes(8))
        assert (packet[UDP].dport, packet[UDP].checksum_status) == (53, "unchecked")
        assert (packet.checksums_ok, packet.problem) == (True, None)


@pytest.mark.parametrize("ip", [V4.replace(length=0), V6.replace(payload_length=0)])
def test_a_length_of_zero_from_offload_means_all_the_bytes(ip):
    packet = parse(ip / TCP() / bytes(70000))
    assert (packet[TCP].payload, packet.padding, packet.checksums_ok) == (bytes(70000), b"", True)


@pytest.mark.parametrize("packet", [SYN, V6 / TCP() / b"data", V4 / ICMP() / b"data", V6 / b""])
def test_link_layer_padding_is_not_payload(packet):
    padded = parse(bytes(packet) + b"\xaa" * 7)
    assert (padded.layers[-1].payload, padded.padding) == (packet.layers[-1].payload, b"\xaa" * 7)
    assert padded.checksums_ok
    assert bytes(padded) == bytes(packet) + b"\xaa" * 7


ERRORS = [(V4, ICMP(type=11), PROBE4, 4), (V6, ICMPv6(type=3), PROBE6, 8)]


@pytest.mark.parametrize(("ip", "error", "probe", "unit"), ERRORS)
def test_any_quote_length_keeps_the_hop_and_its_labels(ip, error, probe, unit):
    extended = error.replace(extensions=[("mpls", LABELS)])
    for units in range(256):
        packet = parse(ip / extended.replace(quote_length=units * unit) / probe)
        assert (packet.src, packet.inner.mpls) == (ip.src, LABELS)
        assert packet.inner.quote[UDP].payload == b"probe"


@pytest.mark.parametrize(("ip", "error", "probe", "unit"), ERRORS)
@pytest.mark.parametrize("size", [0, 3, 5, 9, 12, 0xFFFF])
def test_a_wrong_object_length_is_bounded_and_keeps_the_hop(ip, error, probe, unit, size):
    good = b"\x00\x08\x01\x01\x00\x01\x01\x01"
    bad = size.to_bytes(2) + good[2:]
    for objects, labels in ((bad, []), (good + bad, [16])):
        packet = parse(ip / error.replace(extensions=b"\x20\0\0\0" + objects) / probe)
        assert [entry.label for entry in packet.inner.mpls] == labels
        assert (packet.src, packet.inner.quote[UDP].dport) == (ip.src, 33434)


def test_the_middle_of_a_long_quote_is_not_taken_for_extensions():
    lookalike = bytes(100) + b"\x20\0\0\0\x00\x08\x01\x01\x00\x01\x01\x01"
    error = parse(V4 / ICMP(type=11) / V4 / UDP() / lookalike)[ICMP]
    assert (error.extensions, error.quote[UDP].payload) == ((), lookalike)


def test_a_quoted_header_is_not_the_packets_own():
    error = parse(IPv4(src=C4, dst=A4) / ICMP(type=3) / SYN.replace(TCP, checksum=1))
    assert (TCP in error, error[IPv4].src, error.checksums_ok) == (False, C4, True)
    assert (error[ICMP].quote.src, error[ICMP].quote.checksums_ok) == (A4, False)


def test_a_quote_of_eight_tcp_bytes_gives_the_ports_and_sequence_number():
    error = parse(V4 / ICMP(type=11) / bytes(SYN)[:28])
    segment = error[ICMP].quote[TCP]
    assert (segment.sport, segment.dport, segment.seq, segment.flags) == (40000, 80, 7, None)
    assert (error.problem, segment.replace(dport=81).dport) == (None, 81)
    for late in ({"window": 1}, {"options": []}):
        with pytest.raises(PacketError, match="the header is cut off before it"):
            segment.replace(**late)


def test_so_does_one_that_was_then_padded_with_zeros():
    error = parse(V4 / ICMP(type=11, extensions=[("mpls", LABELS)]) / bytes(SYN)[:28])
    assert error[ICMP].quote[TCP].dport == 80


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "this is not an IPv4 or IPv6 packet: it is empty"),
        (b"\x55" * 40, "its version field is 5"),
        (bytes(SYN)[:19], "the IPv4 header is cut off at byte 19"),
        (bytes(V6)[:39], "the IPv6 header is cut off at byte 39"),
        (V4.replace(header_length=24), "the IPv4 header is cut off in its options at byte 20"),
        (V4.replace(header_length=16), "states a header length of less than 20 bytes"),
        (V4.replace(length=19), "states a total length of less than its header length"),
    ],
)
def test_an_unreadable_first_header_raises_with_the_reason(data, reason):
    with pytest.raises(PacketError, match=reason):
        parse(data)


@pytest.mark.parametrize(
    ("data", "layers", "problem"),
    [
        (bytes(SYN)[:42], [IPv4, TCP], "IPv4 states 44 bytes, and 42 are present"),
        (V4.replace(protocol=6) / bytes(7), [IPv4], "the TCP header is cut off at byte 7"),
        (V4 / TCP(header_length=24), [IPv4, TCP], "TCP states 24 bytes, and 20 are present"),
        (V4 / TCP(header_length=0), [IPv4, TCP], "TCP states a header length of 0 bytes"),
        (V4 / UDP(length=9), [IPv4, UDP], "UDP states 9 bytes, and 8 are present"),
        (V6 / IPv6HopByHop(header_length=16), [IPv6], "the IPv6HopByHop header is cut off"),
        (V4 / ICMP(type=3) / V6, [IPv4, ICMP], "the quoted IPv4 header has the wrong version, 6"),
    ],
)
def test_an_unreadable_later_header_gives_a_partial_parse_with_the_reason(data, layers, problem):
    packet = parse(data)
    assert list(map(type, packet.layers)) == layers
    assert packet.problem.startswith(problem)


def test_a_protocol_of_the_other_family_is_left_as_bytes():
    for packet in (V4 / ICMPv6(), V6 / ICMP(), V4 / IPv6HopByHop()):
        assert parse(packet).inner is None


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (b"\2\0\1\1", (("raw", b"\2\0\1\1"),)),
        (b"\1\1\1\2", (("nop", None),) * 3 + (("raw", b"\2"),)),
        (b"\2\3\5\0", ((2, b"\5"), ("eol", None))),
        (b"\0\2\2\1", (("eol", None), ("raw", b"\2\2\1"))),
    ],
)
def test_malformed_options_are_kept_as_bytes(data, options):
    assert parse(V4 / TCP(options=data))[TCP].options == options
    assert TCP(options=options).header[20:] == data


def survives(data):
    """Whether it parses. Whatever does must round-trip, also through `/`, and show itself."""
    try:
        packet = parse(data)
    except PacketError:
        return False
    assert bytes(packet) == bytes(packet / b"") == bytes(packet.replace()) == data
    assert packet.summary().isprintable()
    assert packet.describe().startswith(("IPv4\n", "IPv6\n"))
    assert json.loads(json.dumps(packet.to_dict())) == packet.to_dict()
    assert type(eval(repr(packet), vars(rawprobe.packet).copy())) is type(packet)
    return True


@pytest.mark.parametrize("name", SAMPLES)
def test_any_packet_cut_at_any_length(name):
    whole = SAMPLES[name]
    for length in range(len(whole) + 1):
        data = bytes(whole)[:length]
        assert survives(data) == (length >= len(whole.header))
        if length >= len(whole.header):
            is_cut = length < len(whole) - len(whole.padding)
            assert (parse(data).problem is not None) == is_cut
            assert parse(data).checksums_ok


@pytest.mark.parametrize("name", SAMPLES)
def test_any_mutated_packet(name):
    assert sum(map(survives, mutations(bytes(SAMPLES[name]), 150))) > 100
