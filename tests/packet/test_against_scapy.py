"""Seeded random packets, built here and by scapy, must be the same bytes and read back alike."""

import random
from functools import reduce
from ipaddress import ip_address
from operator import truediv

import pytest
from scapy.contrib.mpls import MPLS
from scapy.layers import inet, inet6, ipsec

from rawprobe import packet as ours

ROUNDS = 60


class Maker(random.Random):
    """Each method returns a class of ours, its fields, and the same layer in scapy."""

    def bits(self, width):
        return self.choice([0, 2**width - 1, *[self.getrandbits(width)] * 4])

    def some(self, choices):
        return self.sample(choices, self.randint(0, len(choices)))

    def address(self, version):
        base = ip_address("198.18.0.0" if version == 4 else "2001:db8::")
        return str(base + self.getrandbits(17 if version == 4 else 96))

    def ipv4(self):
        src, dst, hop = (self.address(4) for _ in range(3))
        tos, id, ttl, flags, alert = map(self.bits, (8, 16, 8, 2, 16))
        options = self.some(
            [
                (("nop", None), inet.IPOption_NOP()),
                (("router_alert", alert), inet.IPOption_Router_Alert(alert=alert)),
                (("record_route", (8, (hop,))), inet.IPOption_RR(pointer=8, routers=[hop])),
                (("loose_source_route", (4, (src, hop))), inet.IPOption_LSRR(routers=[src, hop])),
            ]
        )
        shared = {"src": src, "dst": dst, "tos": tos, "id": id, "ttl": ttl}
        own = {"dont_fragment": bool(flags & 1), "reserved": bool(flags & 2)}
        theirs = inet.IP(**shared, flags=flags << 1, options=[pair[1] for pair in options])
        return ours.IPv4, shared | own | {"options": [pair[0] for pair in options]}, theirs

    def ipv6(self):
        shared = {"src": self.address(6), "dst": self.address(6)}
        tc, fl, hlim = map(self.bits, (8, 20, 8))
        own = {"traffic_class": tc, "flow_label": fl, "hop_limit": hlim}
        return ours.IPv6, shared | own, inet6.IPv6(**shared, tc=tc, fl=fl, hlim=hlim)

    def hop_by_hop(self):
        alert, data = self.bits(16), self.randbytes(self.randrange(20))
        options = self.some(
            [
                (("router_alert", alert), inet6.RouterAlert(value=alert)),
                ((30, data), inet6.HBHOptUnknown(otype=30, optdata=data)),
            ]
        )
        theirs = inet6.IPv6ExtHdrHopByHop(options=[pair[1] for pair in options])
        return ours.IPv6HopByHop, {"options": [pair[0] for pair in options]}, theirs

    def home_address(self):
        home = self.address(6)
        theirs = inet6.IPv6ExtHdrDestOpt(options=[inet6.HAO(hoa=home)])
        return ours.IPv6DestinationOptions, {"options": [("home_address", home)]}, theirs

    def routing(self):
        kind = self.choice([0, 2, 4])
        # With a lone segment none is left, so the header's destination is final. scapy differs.
        route = tuple(self.address(6) for _ in range(self.randint(1, 3) + (kind == 4)))
        cls = inet6.IPv6ExtHdrSegmentRouting if kind == 4 else inet6.IPv6ExtHdrRouting
        fields = {"type": kind, "addresses": route}
        return ours.IPv6Routing, fields, cls(type=kind, addresses=list(route))

    def fragment(self):
        id = self.bits(32)
        return ours.IPv6Fragment, {"id": id}, inet6.IPv6ExtHdrFragment(id=id)

    def tcp(self):
        names = {"sport": 16, "dport": 16, "seq": 32, "ack": 32, "window": 16, "reserved": 3}
        shared = {name: self.bits(width) for name, width in names.items()}
        urgent, mss, scale, *pair = map(self.bits, (16, 16, 8, 32, 32))
        options = self.some(
            [
                (("mss", mss), ("MSS", mss)),
                (("nop", None), ("NOP", None)),
                (("window_scale", scale), ("WScale", scale)),
                (("sack_permitted", None), ("SAckOK", b"")),
                (("timestamps", tuple(pair)), ("Timestamp", tuple(pair))),
                (("sack", (tuple(pair),)), ("SAck", tuple(pair))),
                ((254, b"abc"), (254, b"abc")),
            ]
        )
        theirs = inet.TCP(
            **shared, flags=self.bits(9), urgptr=urgent, options=[pair[1] for pair in options]
        )
        own = {"flags": str(theirs.flags), "urgent": urgent, "options": [o[0] for o in options]}
        return ours.TCP, shared | own, theirs

    def udp(self):
        shared = {"sport": self.bits(16), "dport": self.bits(16)}
        return ours.UDP, shared, inet.UDP(**shared)

    def echo(self, version):
        shared = {"id": self.bits(16), "seq": self.bits(16)}
        if version == 4:
            return ours.ICMP, shared, inet.ICMP(**shared)
        return ours.ICMPv6, shared, inet6.ICMPv6EchoRequest(**shared)

    def error(self, version):
        small, large, gateway = self.bits(8), self.bits(16), self.address(4)
        errors = [
            ({"type": 3, "code": 4, "mtu": large}, inet.ICMP(type=3, code=4, nexthopmtu=large)),
            ({"type": 5, "gateway": gateway}, inet.ICMP(type=5, gw=gateway)),
            ({"type": 11, "code": 1}, inet.ICMP(type=11, code=1)),
            ({"type": 12, "pointer": small}, inet.ICMP(type=12, ptr=small)),
            ({"type": 1, "code": 4}, inet6.ICMPv6DestUnreach(code=4)),
            ({"type": 2, "mtu": large}, inet6.ICMPv6PacketTooBig(mtu=large)),
            ({"type": 3}, inet6.ICMPv6TimeExceeded()),
            ({"type": 4, "pointer": large}, inet6.ICMPv6ParamProblem(ptr=large)),
        ]
        if version == 4:
            return ours.ICMP, *self.choice(errors[:4])
        return ours.ICMPv6, *self.choice(errors[4:])

    def stack(self, version, kind):
        layers = [self.ipv4() if version == 4 else self.ipv6()]
        if version == 6:
            chain = (self.hop_by_hop, self.routing, self.fragment, self.home_address)
            layers += [header() for header in chain if self.random() < 0.4]
        if kind == "error":
            return [*layers, self.error(version), *self.stack(version, "udp")]
        if kind == "tunnel":
            return [*layers, *self.stack(self.choice([4, 6]), "tcp")]
        return [*layers, self.echo(version) if kind == "echo" else getattr(self, kind)()]


@pytest.mark.parametrize("kind", ["tcp", "udp", "echo", "error", "tunnel"])
@pytest.mark.parametrize("version", [4, 6])
def test_built_packets_equal_scapys_and_parse_to_their_fields(version, kind):
    for seed in range(ROUNDS):
        maker = Maker(f"{version} {kind} {seed}")
        stack = maker.stack(version, kind)
        payload = maker.randbytes(maker.choice([0, 1, 2, 33, 127, 128, 1001]))
        built = reduce(truediv, [cls(**fields) for cls, fields, _ in stack]) / payload
        expected = bytes(reduce(truediv, [theirs for _, _, theirs in stack]) / payload)
        assert bytes(built) == expected, f"seed {seed}: {built!r}"

        layer = ours.parse(expected)
        assert (bytes(layer), layer.problem) == (expected, None)
        for cls, fields, _ in stack:
            assert type(layer) is cls
            assert layer.checksum_status in ("right", None)
            for name, value in fields.items():
                read = getattr(layer, name)
                if name == "options":
                    read = [pair for pair in read if pair[0] not in ("eol", "pad1", "padn")]
                assert read == value, f"seed {seed}: {name}"
            last, layer = layer, layer.inner
        assert last.payload == payload


@pytest.mark.parametrize("size", [0, 1, 100, 101, 102, 103, 104, 300])
def test_mpls_extensions_equal_scapys(size):
    maker = Maker(size)
    label, ttl, ends = maker.bits(20), maker.bits(8), {"src": "192.0.2.1", "dst": "198.18.0.9"}
    quote = ours.IPv4(**ends) / ours.UDP() / maker.randbytes(size)
    stack = [16, ours.MPLSLabel(label, 3, ttl=ttl)]
    built = ours.IPv4(**ends) / ours.ICMP(type=11, extensions={"mpls": stack}) / quote

    padded = bytes(quote).ljust(max(128, len(quote) + -len(quote) % 4), b"\0")
    entries = [MPLS(label=16, s=0, ttl=1), MPLS(label=label, cos=3, s=1, ttl=ttl)]
    objects = b"".join(map(bytes, entries))
    extension = inet.ICMPExtension_Header() / (b"\0\x0c\1\1" + objects)
    error = inet.ICMP(type=11, length=len(padded) // 4)
    assert bytes(built) == bytes(inet.IP(**ends) / error / (padded + bytes(extension)))
    assert ours.parse(built)[ours.ICMP].mpls == ((16, 0, False, 1), (label, 3, True, ttl))


def test_an_authentication_header_equals_scapys():
    theirs = ipsec.AH(nh=17, payloadlen=4, spi=256, seq=1, icv=bytes(range(12)))
    built = ours.IPv6Authentication(spi=256, data=b"\0\0\0\1" + bytes(range(12))) / ours.UDP()
    assert built.header == bytes(theirs)


@pytest.mark.parametrize("mtu", [68, 576, 1280, 1499])
def test_fragments_equal_scapys(mtu):
    payload = random.Random(mtu).randbytes(3001)
    ends = {"src": "192.0.2.1", "dst": "198.18.0.9"}
    built = ours.fragment(ours.IPv4(**ends) / ours.UDP(sport=1, dport=2) / payload, mtu)
    theirs = inet.fragment(inet.IP(**ends) / inet.UDP(sport=1, dport=2) / payload, mtu - 20)
    assert list(map(bytes, built)) == list(map(bytes, theirs))

    ends = {"src": "2001:db8::1", "dst": "2001:db8::9"}
    built = ours.fragment(ours.IPv6(**ends) / ours.UDP(sport=1, dport=2) / payload, mtu, id=7)
    whole = inet6.IPv6(**ends) / inet6.IPv6ExtHdrFragment(id=7) / inet.UDP(sport=1, dport=2)
    assert list(map(bytes, built)) == list(map(bytes, inet6.fragment6(whole / payload, mtu)))
