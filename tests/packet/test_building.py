"""Fields, stacking and the errors for bad values."""

import array
import copy
import pickle
from ipaddress import ip_address

import pytest
from packet.samples import A4, A6, B4, B6, C4, PROBE4, SAMPLES, SYN, V4, V6

import rawprobe
from rawprobe import _wire
from rawprobe.packet import (
    ICMP,
    TCP,
    UDP,
    ICMPv6,
    IPv4,
    IPv6,
    IPv6Authentication,
    IPv6HopByHop,
    IPv6Routing,
    Layer,
    MPLSLabel,
    PacketError,
    parse,
)


def test_what_is_built_is_read_back():
    q = parse(bytes(IPv4(src=A4, dst=B4) / TCP(dport=80, flags="S") / b"data"))
    assert (q[IPv4].src, q[TCP].dport, q[TCP].flags, q[TCP].payload) == (A4, 80, "S", b"data")
    assert (TCP in q, UDP in q, q.checksums_ok, q.problem, len(q)) == (True, False, True, None, 44)
    assert q.layers == (q, q.inner)
    assert (q.get(TCP), q.get(UDP)) == (q.inner, None)
    assert q.header + q.payload == bytes(memoryview(q)) == bytes(q)


@pytest.mark.parametrize(
    ("outer", "cls", "name", "computed", "given"),
    [
        (None, IPv4, "length", 29, 5),
        (None, IPv4, "header_length", 20, 60),
        (None, IPv4, "protocol", 17, 99),
        (None, IPv4, "checksum", 0x7AD0, 0),
        (None, IPv6, "payload_length", 9, 0),
        (None, IPv6, "next_header", 17, 59),
        (V4, UDP, "length", 17, 0),
        (V4, TCP, "header_length", 20, 0),
        (V6, IPv6HopByHop, "header_length", 8, 16),
        (V6, IPv6Routing, "segments_left", 0, 3),
    ],
)
def test_a_field_left_out_is_computed_and_one_given_is_kept(outer, cls, name, computed, given):
    def value(**fields):
        packet = cls(**fields) / UDP() / b"x"
        return getattr(packet if outer is None else (outer / packet).inner, name)

    assert (value(), value(**{name: None}), value(**{name: given})) == (computed, computed, given)


@pytest.mark.parametrize(("ip", "cls"), [(V4, TCP), (V6, UDP), (V4, ICMP), (V6, ICMPv6)])
def test_a_given_checksum_is_kept_and_reported_wrong(ip, cls):
    packet = parse(ip / cls(checksum=0x1234) / b"x")
    assert (packet[cls].checksum, packet[cls].checksum_status) == (0x1234, "wrong")
    assert not packet.checksums_ok
    assert packet.replace(cls, payload=b"y")[cls].checksum == 0x1234
    assert packet.replace(cls, checksum=None) == ip / cls() / b"x"


def test_the_order_of_stacking_does_not_matter():
    assert V4 / (TCP() / b"ab") == V4 / TCP() / b"a" / bytearray(b"b") == V4 / TCP() / b"ab"
    assert (V4 / b"gre!" / PROBE4).payload == b"gre!" + bytes(PROBE4)
    assert (V4 / array.array("B", [1, 2])).payload == b"\1\2"


def test_an_inner_layer_has_the_bytes_that_it_has_in_the_packet():
    assert bytes(SYN[TCP]) == bytes(SYN)[20:]
    assert (TCP().checksum, TCP().checksum_status, V6.checksum_status) == (0, "unchecked", None)


def test_a_parsed_packet_stays_right_when_it_is_changed_or_moved():
    q = parse(bytes(SYN))
    segment = TCP(sport=40000, dport=80, seq=7)
    assert q.replace(dst=C4, ttl=1) == IPv4(src=A4, dst=C4, ttl=1) / segment / b"data"
    assert q.replace(TCP, payload=b"") == V4 / segment
    assert q.replace(payload=UDP()) == V4 / UDP()
    assert V6 / q[TCP] / b"!" == V6 / segment / b"data!"
    assert q == SYN


def test_a_packet_cannot_be_changed_in_place():
    with pytest.raises(AttributeError, match=r"use \.replace\(ttl=\.\.\.\)"):
        SYN.ttl = 1
    assert memoryview(SYN).readonly


def test_parsing_copies_a_buffer_that_may_change():
    buffer = bytearray(bytes(SYN))
    packet = parse(buffer)
    buffer[:] = b""
    assert packet == SYN


def test_equality_is_by_first_layer_and_bytes():
    assert len({SYN, parse(SYN), V4.replace(protocol=6) / bytes(SYN[TCP])}) == 1
    assert SYN not in (SYN.replace(ttl=1), bytes(SYN))
    assert parse(bytes(8), UDP) != parse(bytes(8), ICMP)


@pytest.mark.parametrize("name", SAMPLES)
def test_pickles_and_copies_behave_as_the_original(name):
    for layer in SAMPLES[name].layers:
        for twin in (pickle.loads(pickle.dumps(layer)), copy.copy(layer), copy.deepcopy(layer)):
            assert (twin, twin.to_dict(), twin / b"x") == (layer, layer.to_dict(), layer / b"x")


def test_a_damaged_pickle_cannot_reach_outside_its_bytes():
    with pytest.raises(ValueError, match="damaged"):
        _wire.restore(IPv4, bytes(SYN)[:-1], SYN._at, None)
    with pytest.raises(TypeError, match="not a layer"):
        _wire.restore(int, bytes(SYN), SYN._at, None)


def test_addresses_and_flags_have_other_spellings():
    assert IPv4(src=ip_address(A4), dst=ip_address(B4).packed) == V4
    assert IPv6(src=ip_address(A6), dst=B6.upper()) == V6
    assert {TCP(flags=flags).flags for flags in ("SA", "AS", "sa", 0x12)} == {"SA"}
    assert (TCP(flags="").flags, TCP(flags=511).flags) == ("", "FSRPAUECN")


def test_options_have_other_spellings():
    expected = (("mss", 1460), ("sack_permitted", None), ("nop", None), ("eol", None))
    for options in (
        {"mss": 1460, "sack_permitted": None, "nop": None},
        [(2, b"\x05\xb4"), "sack_permitted", (1, None)],
        b"\x02\x04\x05\xb4\x04\x02\x01",
    ):
        assert TCP(options=options).options == expected


def test_a_subclass_keeps_its_type():
    class Web(TCP):
        __slots__ = ()

    assert type((V4 / Web(dport=80))[TCP]) is Web


@pytest.mark.parametrize(
    ("cls", "fields", "message"),
    [
        (TCP, {"dport": 70000}, "TCP dport must be a whole number from 0 to 65,535, not 70000"),
        (TCP, {"dport": -1}, "not -1"),
        (TCP, {"dport": "80"}, "not '80'"),
        (TCP, {"dport": 80.0}, "not 80.0"),
        (TCP, {"dport": None}, "not None"),
        (TCP, {"seq": 2**64 + 1}, "from 0 to 4,294,967,295"),
        (TCP, {"flags": "SYN"}, "TCP flags must be letters from FSRPAUECN, such as 'SA'"),
        (TCP, {"flags": "ACK"}, "not 'ACK'"),
        (TCP, {"flags": 512}, "from 0 to 511"),
        (IPv4, {"src": A6}, "IPv4 src must be an IPv4 address, not '2001:db8::1'"),
        (IPv4, {"dst": "010.0.0.1"}, "must be an IPv4 address"),
        (IPv4, {"dst": "example.test"}, "must be an IPv4 address"),
        (IPv4, {"dst": "192.0.2.1\0"}, "must be an IPv4 address"),
        (IPv4, {"dst": 2130706433}, "must be an IPv4 address"),
        (IPv6, {"dst": "fe80::1%eth0"}, "must be an IPv6 address with no zone"),
        (IPv6, {"flow_label": 2**20}, "from 0 to 1,048,575"),
        (IPv4, {"fragment_offset": 9}, "must be a multiple of 8 from 0 to 65,528, not 9"),
        (IPv4, {"dont_fragment": "yes"}, "must be True or False"),
        (IPv4, {"padding": 4}, "IPv4 padding must be bytes, not 4"),
        (IPv4, {"options": bytes(41)}, "take 41 bytes, and the header has room for 40"),
        (TCP, {"options": "mss"}, "TCP options must be a list of (name, value) pairs"),
        (TCP, {"options": [1460]}, "must be (name, value) pairs, not 1460"),
        (TCP, {"options": [("MSS", 1)]}, "entry 'MSS' is not known: give its number, or one of"),
        (TCP, {"options": [("mss", 2**16)]}, "entry 'mss' must be a whole number"),
        (TCP, {"options": [("nop", 1)]}, "entry 'nop' takes no value"),
        (TCP, {"options": [("timestamps", (1,))]}, "must be two numbers"),
        (TCP, {"options": [(99, bytes(254))]}, "entry 99 is too long"),
        (IPv6HopByHop, {"options": bytes(2047)}, "has room for 2,046"),
        (IPv6Routing, {"addresses": A6}, "must be a list of addresses"),
        (IPv6Routing, {"addresses": [A6] * 128}, "there is room for 2,040"),
        (IPv6Authentication, {"data": bytes(1021)}, "there is room for 1,020"),
        (ICMP, {"extensions": [("mpls", [16])]}, "this type of ICMP message cannot have"),
        (ICMP, {"extensions": [("mpls", [MPLSLabel(1, 8)])]}, "entry 'mpls' must be a whole"),
        (ICMP, {"extensions": [("other", b"")]}, 'must be "mpls" or (class, type)'),
        (ICMP, {"extensions": [((2, 1), bytes(65532))]}, "is too long"),
    ],
)
def test_a_bad_value_is_refused_by_name(cls, fields, message):
    with pytest.raises(PacketError) as caught:
        cls(**fields)
    assert message in str(caught.value)
    assert isinstance(caught.value, ValueError)
    assert isinstance(caught.value, rawprobe.RawprobeError)


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda: TCP(port=80), TypeError, "TCP has no field 'port'; it has sport, dport"),
        (lambda: IPv4(A4), TypeError, "IPv4 takes its fields by name"),
        (lambda: Layer(), TypeError, "Layer is only the base"),
        (lambda: V4 / "text", TypeError, "a payload is a layer or bytes, not 'text'"),
        (lambda: V4 / 5, TypeError, "not 5"),
        (lambda: V4 / TCP, TypeError, "a payload is a layer or bytes"),
        (lambda: b"x" / V4, TypeError, "unsupported operand"),
        (lambda: list(SYN), TypeError, "not iterable"),
        (lambda: SYN["TCP"], TypeError, "by its class"),
        (lambda: SYN[UDP], KeyError, "there is no UDP layer in IPv4 / TCP"),
        (lambda: SYN.replace(UDP, dport=1), KeyError, "there is no UDP layer"),
        (lambda: SAMPLES["unreachable"][TCP], KeyError, "look in its quote"),
        (lambda: V4 / bytes(65516), PacketError, "IPv4 length is too small for 65,516 bytes"),
        (lambda: V6 / bytes(65536), PacketError, "IPv6 payload_length is too small"),
        (lambda: SAMPLES["mpls"][ICMP] / bytes(1000), PacketError, "ICMP quote_length is too"),
        (lambda: parse("4500"), TypeError, "for hex, use bytes.fromhex"),
        (lambda: parse(20), TypeError, "parse takes bytes, not 20"),
        (lambda: parse(b"", "TCP"), TypeError, "first must be a layer's class"),
    ],
)
def test_misuse_is_explained(action, error, message):
    with pytest.raises(error, match=message):
        action()


def test_the_largest_packets_can_be_built():
    assert (V4 / bytes(65515)).length == 65535
    jumbo = V6.replace(payload_length=0) / IPv6HopByHop(options=[("jumbo", 70016)])
    packet = parse(jumbo / UDP(length=0) / bytes(70000))
    assert (len(packet[UDP].payload), packet[UDP].checksum_status) == (70000, "right")


def test_nesting_is_limited_in_building_and_in_parsing():
    packet = V4
    for _ in range(31):
        packet = V4 / packet
    with pytest.raises(PacketError, match="at most 32 layers"):
        V4 / packet
    deeper = parse(V4.replace(protocol=4) / bytes(packet))
    assert (len(deeper.layers), deeper.layers[-1].payload) == (32, bytes(V4))
    assert deeper.problem == "the IPv4 header is beyond the limit of 32 layers"
