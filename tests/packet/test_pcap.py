"""Capture files from Python, held against scapy's reader and writer."""

import gzip

import pytest
from scapy.layers.inet import IP
from scapy.layers.l2 import ARP, Ether
from scapy.utils import rdpcap, wrpcap, wrpcapng

from rawprobe.packet import TCP, UDP, IPv4, IPv6, PacketError, read_pcap, write_pcap

PACKETS = [
    IPv4(src="192.0.2.2", dst="198.18.0.9") / TCP(dport=80) / b"data",
    IPv6(src="2001:db8::1", dst="2001:db8::9") / UDP(dport=7) / bytes(3000),
]
ETHERNET = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.pcap"


def test_what_is_written_reads_back_here_and_in_scapy(path):
    write_pcap(path, [(1700000000.25, PACKETS[0]), (1.9999999, bytes(PACKETS[1]))])
    assert read_pcap(path) == PACKETS
    assert read_pcap(path, times=True) == [(1700000000.25, PACKETS[0]), (2.0, PACKETS[1])]
    assert [bytes(packet) for packet in rdpcap(str(path))] == list(map(bytes, PACKETS))


@pytest.mark.parametrize("write", [wrpcap, wrpcapng])
def test_only_the_ip_packets_of_ethernet_frames_are_given(path, write):
    arp = ARP(hwsrc=ETHERNET.src, psrc="192.0.2.2", pdst="192.0.2.1")
    write(str(path), [ETHERNET / arp, ETHERNET / IP(bytes(PACKETS[0]))])
    assert read_pcap(path) == PACKETS[:1]
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert read_pcap(path) == PACKETS[:1]


def test_a_file_that_cannot_be_read_says_why(path):
    with pytest.raises(PacketError, match="No such file"):
        read_pcap(path)
    write_pcap(path, PACKETS)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(PacketError, match="after 1 packet: it is cut short"):
        read_pcap(path)
    path.write_text("45 00")
    with pytest.raises(PacketError, match="not a pcap or pcapng file"):
        read_pcap(path)


@pytest.mark.parametrize("bad", [TCP(sport=0x4500), b"junk", 5, "text", (-1, PACKETS[0])], ids=repr)
def test_a_bad_item_leaves_the_file_as_it_was(path, bad):
    write_pcap(path, PACKETS)
    with pytest.raises((PacketError, TypeError)):
        write_pcap(path, [PACKETS[0], bad])
    assert read_pcap(path) == PACKETS


def test_flags_are_letters_and_bits():
    flags = TCP(flags=0x12).flags
    assert (flags, int(flags), repr(flags)) == ("SA", 0x12, "'SA'")
    assert (flags == 0x12, flags != 0x12, flags == 0x02) == (True, False, False)
    assert (flags & 0x02, 0x04 & flags, TCP(flags=flags | 0x01).flags) == (2, 0, "FSA")
