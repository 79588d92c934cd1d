"""What both classes put on the wire and take from it."""

import array
import ipaddress
import json
import pickle
import socket
import struct
import time

import pytest
from lab import FAR4, SANDBOX4
from raw_socket.support import EXPERIMENT, IPV4, IPV6, PATIENCE, gather, next_of_type, payloads
from scapy.layers.inet import IP, TCP, UDP, IPOption_NOP

from rawprobe import Received
from rawprobe import packet as layers


def test_the_far_kernel_answers_an_echo(shared, open_on, family):
    sock = open_on(shared.sandbox, family.number, family.icmp)
    before = time.time()
    assert sock.send(family.echo(b"hello"), family.far) == 13
    reply = next_of_type(sock, family.echo_reply)
    assert (reply.address, reply.ttl, reply.truncated) == (family.far, 63, False)
    assert reply.payload[8:] == b"hello"
    assert len(reply.data) - len(reply.payload) == (20 if family is IPV4 else 0)
    assert before <= reply.timestamp <= time.time()


def test_the_timestamp_is_of_arrival_not_of_reading(pair, family):
    sender, receiver = pair(family, EXPERIMENT)
    witness = pair(family, EXPERIMENT)[1]
    # The kernel starts stamping a moment after the first socket asks it to.
    time.sleep(0.05)
    sender.send(b"x", family.far)
    witness.recv(PATIENCE)
    arrived_by = time.time()
    time.sleep(0.01)
    assert receiver.recv(PATIENCE).timestamp <= arrived_by


def test_many_batches_arrive_whole_and_in_order(shared, open_on, family):
    # Loopback, since a link may reorder what two processors forward.
    sock = open_on(shared.void, family.number, EXPERIMENT)
    address = "127.0.0.1" if family is IPV4 else "::1"
    sent = [number.to_bytes(2) * (1 + number % 7) for number in range(200)]
    assert sock.send_many((data, address) for data in sent) == 200
    assert payloads(sock, 3) == sent[:3]
    assert payloads(sock, 197) == sent[3:]
    assert (sock.recv_many(timeout=0), sock.dropped, sock.send_many([])) == ([], 0, 0)


def test_each_message_goes_to_its_own_address(shared, open_on):
    sock = open_on(shared.sandbox, socket.AF_INET, socket.IPPROTO_ICMP)
    addresses, echo = [f"198.18.1.{last}" for last in range(150)], IPV4.echo()
    sock.send_many([(echo, address) for address in addresses])
    assert sorted(reply.address for reply in gather(sock, 150)) == sorted(addresses)


@pytest.mark.parametrize("size", [0, 1, 65_000])
def test_sizes(pair, family, size):
    sender, receiver = pair(family, EXPERIMENT)
    data = (bytes(range(251)) * 300)[:size]
    assert sender.send(data, family.far) == size
    packet = receiver.recv(PATIENCE)
    assert (packet.payload, packet.truncated) == (data, False)


def test_truncation_is_visible(shared, pair, open_on, family):
    receiver = open_on(shared.far, family.number, EXPERIMENT, buffer_size=100)
    fits = 80 if family is IPV4 else 100
    pair(family, EXPERIMENT)[0].send_many(
        [(b"a" * (fits + 1), family.far), (b"b" * fits, family.far)]
    )
    assert {(packet.payload, packet.truncated) for packet in gather(receiver, 2)} == {
        (b"a" * fits, True),
        (b"b" * fits, False),
    }


def test_an_overflow_is_counted(shared, open_on):
    sock = open_on(shared.void, socket.AF_INET, EXPERIMENT)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    sock.send_many([(b"x", "127.0.0.1")] * 100)
    kept = len(sock.recv_many(100, PATIENCE))
    assert 0 < kept < 100
    assert sock.dropped == 100 - kept


def test_anything_with_bytes_can_be_sent(pair):
    class Layers:
        def __bytes__(self):
            return b"layers"

    def one_buffer_refilled():
        buffer = bytearray(1)
        for buffer[0] in b"xyz":
            yield buffer, FAR4

    sender, receiver = pair(IPV4, EXPERIMENT)
    kinds = [
        Layers(),
        memoryview(b"..view")[2:],
        memoryview(b"s-t-e-p")[::2],
        array.array("B", b"A"),
    ]
    sender.send_many((data, FAR4) for data in kinds)
    sender.send_many(one_buffer_refilled())
    assert set(payloads(receiver, 7)) == {b"layers", b"view", b"step", b"A", b"x", b"y", b"z"}


def test_spellings_of_an_address(pair, family):
    sender, receiver = pair(family, EXPERIMENT)
    spellings = [ipaddress.ip_address(family.far), (family.far, 0), family.far.upper()]
    spellings.append(f"::ffff:{FAR4}" if family is IPV4 else (family.far, 0, 0, 0))
    assert sender.send_many((b"x", address) for address in spellings) == 4
    assert payloads(receiver, 4) == [b"x"] * 4


def test_an_included_header_is_sent_as_written(pair, family):
    sender, receiver = pair(family, EXPERIMENT, header_included=True)
    packet = family.header(EXPERIMENT, ttl=9) / b"mine"
    if family is IPV4:
        packet.options = [IPOption_NOP()] * 4
    assert sender.send(packet, family.far) == len(packet)
    assert sender.send(packet) == len(packet)
    assert sender.send_many([packet, (packet, None)]) == 2
    assert [(p.payload, p.ttl) for p in gather(receiver, 4)] == [(b"mine", 8)] * 4


def test_a_hand_built_syn_is_answered(shared, open_on, family):
    replies = open_on(shared.sandbox, family.number, socket.IPPROTO_TCP)
    sender = open_on(shared.sandbox, family.number, socket.IPPROTO_RAW)
    assert sender.header_included
    sender.send(family.header(socket.IPPROTO_TCP) / TCP(sport=999, dport=81, seq=41))
    reset = TCP(replies.recv(PATIENCE).payload)
    assert (reset.sport, reset.flags, reset.ack) == (81, "RA", 42)


def test_the_projects_own_layers_are_sent(shared, open_on, family):
    ip, icmp = (layers.IPv4, layers.ICMP) if family is IPV4 else (layers.IPv6, layers.ICMPv6)
    bare = open_on(shared.sandbox, family.number, family.icmp)
    whole = open_on(shared.sandbox, family.number, family.icmp, header_included=True)
    bare.send(icmp() / b"bare", family.far)
    whole.send(ip(src=family.sandbox, dst=family.far) / icmp() / b"whole")
    replies = {next_of_type(bare, family.echo_reply).payload[8:] for _ in range(2)}
    assert replies == {b"bare", b"whole"}


def test_the_header_option_can_be_switched(pair):
    sender, receiver = pair(IPV4, EXPERIMENT)
    sender.setsockopt(socket.IPPROTO_IP, socket.IP_HDRINCL, 1)
    sender.send(IPV4.header(EXPERIMENT) / b"on")
    sender.setsockopt(socket.IPPROTO_IP, socket.IP_HDRINCL, 0)
    sender.send(b"off", FAR4)
    assert set(payloads(receiver, 2)) == {b"on", b"off"}


def test_options_as_integers_and_bytes(pair, family):
    sender, receiver = pair(family, EXPERIMENT)
    sender.setsockopt(*family.ttl_option, struct.pack("i", 17))
    assert sender.getsockopt(*family.ttl_option) == 17
    assert sender.getsockopt(*family.ttl_option, 4) == struct.pack("i", 17)
    sender.send(b"x", family.far)
    assert receiver.recv(PATIENCE).ttl == 16
    with socket.fromfd(sender.fileno(), family.number, socket.SOCK_RAW) as same:
        assert same.getsockopt(*family.ttl_option) == 17


def test_an_option_set_just_before_a_send(shared, open_on, family):
    sock = open_on(shared.sandbox, family.number, family.icmp)
    sock.send(family.echo(), family.far, before_send=lambda: sock.setsockopt(*family.ttl_option, 1))
    assert next_of_type(sock, family.time_exceeded).address == family.router


def test_a_checksum_is_written_at_the_offset(shared, open_on, family):
    sock = open_on(shared.sandbox, family.number, family.icmp, checksum_offset=2)
    request = family.echo(b"odd")
    given = request[:2] + b"\xab\xcd" + request[4:]
    sock.send(given, family.far)
    assert next_of_type(sock, family.echo_reply).payload[8:] == b"odd"
    assert given[2:4] == b"\xab\xcd"


@pytest.mark.parametrize(("layer", "protocol", "offset"), [(TCP, 6, 16), (UDP, 17, 6)])
def test_a_transport_checksum_covers_the_addresses(pair, family, layer, protocol, offset):
    sender, receiver = pair(family, protocol, source=family.sandbox)
    expected = bytes((family.header(protocol) / layer(sport=999, dport=9) / b"odd")[layer])
    blank = expected[:offset] + bytes(2) + expected[offset + 2 :]
    for sender.checksum_offset, arrives in [(offset, expected), (None, blank)]:
        sender.send(blank, family.far)
        assert receiver.recv(PATIENCE).payload == arrives


def test_a_udp_checksum_of_zero_is_sent_as_ones(pair):
    sender, receiver = pair(IPV4, socket.IPPROTO_UDP, source=SANDBOX4, checksum_offset=6)
    plain = bytes((IPV4.header(17) / UDP(sport=999, dport=9) / bytes(2))[UDP])
    sender.send(plain[:8] + plain[6:8], FAR4)
    assert receiver.recv(PATIENCE).payload[6:8] == b"\xff\xff"


def test_a_source_is_used_and_filters(shared, open_on):
    bound = open_on(shared.void, socket.AF_INET, EXPERIMENT, source="127.0.0.5")
    anywhere = open_on(shared.void, socket.AF_INET, EXPERIMENT)
    bound.send_many([(b"other", "127.0.0.6"), (b"own", "127.0.0.5")])
    assert {packet.address for packet in gather(anywhere, 2)} == {"127.0.0.5"}
    assert payloads(bound, 1) == [b"own"]


def test_the_same_link_local_address_on_two_links(lab, open_on):
    hub, left, right = map(lab.host, ["hub", "left", "right"])
    for spoke in (left, right):
        lab.link(hub, spoke, ["fe80::1/64"], ["fe80::9/64"])
    ends = [
        open_on(spoke, socket.AF_INET6, EXPERIMENT, source="fe80::9%eth0")
        for spoke in (left, right)
    ]
    second_only = open_on(hub, socket.AF_INET6, EXPERIMENT, interface="eth1")
    sock = open_on(hub, socket.AF_INET6, EXPERIMENT)
    index = socket.if_nametoindex("eth1")

    sock.send_many(
        [(b"L", "fe80::9%eth0"), (b"R", "fe80::9%eth1"), (b"R", ("fe80::9", 0, 0, index))]
    )
    second_only.send(b"R", "fe80::9")
    assert (payloads(ends[0], 1), payloads(ends[1], 3)) == ([b"L"], [b"R"] * 3)

    for spoke, end in zip((left, right), ends, strict=True):
        with spoke.entered():
            end.send(spoke.name.encode(), "fe80::1")
    assert {packet.address: packet.data for packet in gather(sock, 2)} == {
        "fe80::9%eth0": b"left",
        "fe80::9%eth1": b"right",
    }
    assert payloads(second_only, 1) == [b"right"]


def test_a_received_packet_is_plain_data():
    packet = Received(bytes(IP(dst=FAR4, src=SANDBOX4) / b"\1"), SANDBOX4, 1.5, 64, False)
    assert pickle.loads(pickle.dumps(packet)) == packet
    assert json.loads(json.dumps(packet.to_dict())) == {
        "data": packet.data.hex(),
        "address": SANDBOX4,
        "timestamp": 1.5,
        "ttl": 64,
        "truncated": False,
    }


def test_it_describes_itself(shared, open_on):
    sock = open_on(shared.sandbox, 6, EXPERIMENT, header_included=True)
    assert (sock.family, sock.protocol, sock.closed) == (IPV6.number, EXPERIMENT, False)
    described = repr(getattr(sock, "sock", sock))
    assert described == f"<RawSocket IPv6, protocol 253, header included, fd={sock.fileno()}>"
