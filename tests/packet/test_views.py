"""The summary, the field view, `to_dict` and `repr`."""

import pytest
from packet.samples import SAMPLES, SYN, V4, V6

import rawprobe.packet
from rawprobe.packet import ICMP, TCP, UDP, ICMPv6, parse

IPV4, IPV6 = "IPv4 192.0.2.1 > 198.18.0.9 ttl 64", "IPv6 2001:db8::1 > 2001:db8::9 hop limit 64"
SEGMENT = "TCP 40000 > 80 [S] seq 7 window 8192"


@pytest.mark.parametrize(
    ("packet", "line"),
    [
        (SYN, f"{IPV4} / {SEGMENT} / 4 bytes"),
        (SYN.replace(TCP, checksum=1), f"{IPV4} / {SEGMENT} / 4 bytes (wrong TCP checksum)"),
        (
            SAMPLES["options"],
            f"{IPV4} <loose_source_route, router_alert> / TCP 49152 > 0 [S] seq 0 window 8192"
            " <mss 1460, sack_permitted, timestamps 1 0, window_scale 7>",
        ),
        (SAMPLES["echo6"], f"{IPV6} / ICMPv6 echo request id 1 seq 2 / 3 bytes"),
        (SAMPLES["later fragment"], f"{IPV4} fragment id 1 offset 24 protocol 17 / 16 bytes"),
        (V6.replace(next_header=89) / b"x", f"{IPV6} next header 89 / 1 byte"),
        (V6 / ICMPv6(type=200, code=3), f"{IPV6} / ICMPv6 type 200 code 3"),
        (
            SAMPLES["unreachable"],
            f"{IPV4} / ICMP fragmentation needed mtu 1300 quoting {IPV4} / {SEGMENT} / 4 bytes",
        ),
        (
            SAMPLES["mpls"],
            f"{IPV4} / ICMP time exceeded mpls 16,1048575 quoting {IPV4} / UDP 40000 > 33434"
            " / 5 bytes",
        ),
        (
            bytes(SYN)[:28],
            f"{IPV4} / TCP 40000 > 80 seq 7 (IPv4 states 44 bytes, and 28 are present)",
        ),
    ],
)
def test_the_summary(packet, line):
    assert parse(packet).summary() == str(parse(packet)) == line


def test_the_field_view():
    packet = V6 / UDP(sport=1, dport=53, checksum=0xBAD) / b"\x1b[2J hello"
    right = packet.replace(UDP, checksum=None)[UDP].checksum
    assert packet.describe() == (
        "IPv6\n"
        "  version          6\n"
        "  traffic_class    0\n"
        "  flow_label       0\n"
        "  payload_length   18\n"
        "  next_header      17\n"
        "  hop_limit        64\n"
        "  src              2001:db8::1\n"
        "  dst              2001:db8::9\n"
        "UDP\n"
        "  sport            1\n"
        "  dport            53\n"
        "  length           18\n"
        f"  checksum         0x0bad (wrong, should be {right:#06x})\n"
        "Payload, 10 bytes\n"
        f"  0000  {'1b 5b 32 4a 20 68 65 6c 6c 6f':<47}  .[2J hello"
    )


def test_the_field_view_of_an_error_shows_its_labels_and_what_the_quote_lacks():
    lines = parse(V4 / ICMP(type=11) / bytes(SYN)[:28]).describe().splitlines()
    assert {"  type             11 (time exceeded)", "Quote", "    window           (cut off)"} < {
        *lines
    }
    assert "mpls [label 16 class 5 ttl 1] [label 1048575" in SAMPLES["mpls"].describe()


def test_to_dict():
    found = SAMPLES["mpls6"].to_dict()
    assert found.keys() == {"layers", "payload", "quote", "checksums_ok", "problem"}
    assert found["layers"][1] == {
        "layer": "ICMPv6",
        "type": 3,
        "code": 0,
        "checksum": SAMPLES["mpls6"].inner.checksum,
        "checksum_status": "right",
        "quote_length": 128,
        "extensions": [
            [
                "mpls",
                [
                    {"label": 16, "traffic_class": 5, "bottom": False, "ttl": 1},
                    {"label": 1048575, "traffic_class": 0, "bottom": True, "ttl": 255},
                ],
            ]
        ],
    }
    assert found["quote"]["payload"] == b"probe".hex()


def test_bits_that_the_type_does_not_name_are_still_shown():
    assert ICMP(type=11, rest=1).to_dict()["layers"][0]["rest"] == 1


def test_repr_leaves_out_defaults_and_what_is_computed():
    expected = "IPv4(src='192.0.2.1', dst='198.18.0.9') / TCP(sport=40000, dport=80, seq=7, "
    assert repr(SYN) == repr(parse(SYN)) == expected + "flags='S') / b'data'"
    assert repr(UDP(checksum=1)) == "UDP(sport=49152, dport=0, checksum=0x0001)"


@pytest.mark.parametrize("name", SAMPLES)
def test_repr_builds_the_packet_again(name):
    whole = SAMPLES[name]
    for packet in (whole, parse(whole), parse(V4 / ICMP(type=3) / bytes(whole)[:29])):
        assert eval(repr(packet), vars(rawprobe.packet).copy()) == packet
