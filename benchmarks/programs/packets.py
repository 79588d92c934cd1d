"""One IPv4 and TCP packet, against dpkt. Usage: packets.py ROUNDS parse|build"""

import socket
import sys

import dpkt
from stopwatch import in_turn, repeated

from rawprobe.packet import TCP, IPv4, parse

SOURCE, TARGET = socket.inet_aton("192.0.2.1"), socket.inet_aton("198.18.0.9")
names = {"IPv4": IPv4, "TCP": TCP, "parse": parse, "TheirIP": dpkt.ip.IP, "TheirTCP": dpkt.tcp.TCP}
# dpkt is given packed addresses, which saves it the work that rawprobe does on text.
BUILD = {
    "rawprobe": "bytes(IPv4(src='192.0.2.1', dst='198.18.0.9', id=7, ttl=64)"
    " / TCP(sport=4000, dport=80, seq=1, flags='S', window=1024) / b'data')",
    "dpkt": f"bytes(TheirIP(src={SOURCE!r}, dst={TARGET!r}, id=7, ttl=64, p=6,"
    " data=TheirTCP(sport=4000, dport=80, seq=1, flags=2, win=1024, data=b'data')))",
}
PARSE = {
    "rawprobe": "(ip := parse(wire)).ttl, (tcp := ip[TCP]).sport, tcp.dport",
    "dpkt": "(ip := TheirIP(wire)).ttl, (tcp := ip.data).sport, tcp.dport",
}

names["wire"] = wire = eval(BUILD["dpkt"], names)
expressions, right = (BUILD, wire) if sys.argv[2] == "build" else (PARSE, (64, 4000, 80))
in_turn({name: repeated(text, right, names) for name, text in expressions.items()})
