import random

import pytest
from packet.samples import B4, C4, C6, SYN, V4, V6

from rawprobe.packet import (
    TCP,
    UDP,
    IPv6,
    IPv6DestinationOptions,
    IPv6Fragment,
    IPv6HopByHop,
    IPv6Routing,
    PacketError,
    fragment,
    reassemble,
)

DATA = UDP() / random.Random(1).randbytes(500)
WITH_OPTIONS = V4.replace(options=[("record_route", (4, [C4])), ("router_alert", 0)])
CHAIN = V6 / IPv6HopByHop() / IPv6Routing(addresses=[C6]) / IPv6DestinationOptions()
PIECES = fragment(V4 / DATA, 200)


@pytest.mark.parametrize("headers", [V4, WITH_OPTIONS, V6, CHAIN, V4 / V6])
@pytest.mark.parametrize("mtu", [88, 95, 300, 527, 1500])
def test_fragments_fit_and_reassemble_in_any_order(headers, mtu):
    pieces = fragment(headers / DATA, mtu)
    assert all(len(piece) <= mtu and piece.checksums_ok and not piece.problem for piece in pieces)
    pieces += pieces[:1]
    random.Random(mtu).shuffle(pieces)
    whole = reassemble(pieces)
    assert (whole, whole[UDP].checksum_status) == (headers / DATA, "right")


def test_later_ipv4_fragments_keep_only_the_options_marked_for_copying():
    first, second = fragment(WITH_OPTIONS / DATA, 400, id=9)
    assert (first.options, second.options) == (WITH_OPTIONS.options, (("router_alert", 0),))
    assert (first.id, second.id) == (9, 9)


def test_ipv6_fragments_repeat_only_what_routers_read():
    first, second = fragment(CHAIN / DATA, 400)
    repeated = [IPv6, IPv6HopByHop, IPv6Routing, IPv6Fragment]
    assert list(map(type, second.layers)) == repeated
    assert list(map(type, first.layers)) == [*repeated, IPv6DestinationOptions, UDP]


def test_an_ipv4_fragment_can_be_fragmented_again():
    assert reassemble(small for piece in PIECES for small in fragment(piece, 68)) == V4 / DATA


def test_link_layer_padding_does_not_count_against_the_mtu():
    assert fragment(SYN.replace(padding=bytes(2)), len(SYN)) == [SYN]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: fragment(V4 / DATA, 27), "an MTU of 27 is too small: it takes 28"),
        (lambda: fragment(V4, 10), "too small"),
        (lambda: fragment(V4, "1500"), "the MTU must be a whole number"),
        (lambda: fragment(V4.replace(dont_fragment=True) / DATA, 68), "dont_fragment is set"),
        (lambda: fragment(V6 / IPv6Fragment() / DATA, 68), "cannot be fragmented again"),
        (lambda: fragment(V4.replace(length=999) / DATA, 68), "the packet is not whole"),
        (lambda: reassemble([]), "there are no fragments"),
        (lambda: reassemble(PIECES[1:]), "bytes 0 to 175 are in no fragment"),
        (lambda: reassemble(PIECES[:-1]), "reach byte 352, and the last is missing"),
        (lambda: reassemble([*PIECES, PIECES[1].replace(fragment_offset=8)]), "overlap at byte 8"),
        (lambda: reassemble([PIECES[0].replace(more_fragments=False), *PIECES[1:]]), "follow the"),
        (lambda: reassemble([PIECES[0].replace(src=B4), *PIECES[1:]]), "different packets"),
    ],
)
def test_what_cannot_be_done_is_explained(action, message):
    with pytest.raises(PacketError, match=message):
        action()


def test_only_ip_is_fragmented():
    with pytest.raises(TypeError, match="starts with IPv4 or IPv6"):
        fragment(TCP(), 68)
