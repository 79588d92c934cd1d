"""A packet socket on a test host, with scapy to read and forge what passes."""

import socket
import struct
import threading

from scapy.layers.inet import ICMP, IP
from scapy.layers.inet6 import ICMPv6DestUnreach, ICMPv6EchoReply, IPv6

_EVERY_PROTOCOL, _SO_TIMESTAMP = 3, 29
_LAYERS = {0x0800: IP, 0x86DD: IPv6}
_ICMPV6, _HOP_BY_HOP, _ECHO_REQUEST_V6 = 58, 0, 128


def _is_housekeeping(ether_type, data):
    """ARP, neighbour discovery and multicast listener reports."""
    if _LAYERS.get(ether_type) is not IPv6:
        return ether_type not in _LAYERS
    return data[6] == _HOP_BY_HOP or (data[6] == _ICMPV6 and data[40] != _ECHO_REQUEST_V6)


class Tap:
    """`respond(packet)` may be set to give the packets to send back for each one that arrives."""

    def __init__(self, interface):
        self.respond = lambda packet: ()
        self._interface, self._seen, self._closing = interface, [], False
        self._changed = threading.Condition()
        self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)
        self._socket.bind((interface, _EVERY_PROTOCOL))
        self._socket.settimeout(0.02)
        self._thread = threading.Thread(target=self._listen)
        self._thread.start()

    def _listen(self):
        while not self._closing:
            try:
                data, controls, _, (_, ether_type, way, _, sender) = self._socket.recvmsg(2000, 64)
            except TimeoutError:
                continue
            if way == socket.PACKET_OUTGOING or _is_housekeeping(ether_type, data):
                continue
            self._peer = sender
            packet = _LAYERS[ether_type](data)
            seconds, microseconds = struct.unpack("ll", controls[0][2])
            packet.time = seconds + microseconds / 1e6
            with self._changed:
                self._seen.append(packet)
                self._changed.notify_all()
            for forged in self.respond(packet):
                self.send(forged)

    def send(self, packet):
        data = bytes(packet)
        ether_type = 0x0800 if data[0] >> 4 == 4 else 0x86DD
        self._socket.sendto(data, (self._interface, ether_type, 0, 0, self._peer))

    def packets(self, at_least):
        with self._changed:
            assert self._changed.wait_for(lambda: len(self._seen) >= at_least, 10)
            return list(self._seen)

    def close(self):
        self._closing = True
        self._thread.join()
        self._socket.close()


def echo_reply(request, edit=bytes, source=None, **header):
    """`edit` may change the payload."""
    echo = bytes(request.payload)
    identifier, sequence = struct.unpack_from("!HH", echo, 4)
    header |= {"src": source or request.dst, "dst": request.src}
    if request.version == 4:
        return IP(**header) / ICMP(type=0, id=identifier, seq=sequence) / edit(echo[8:])
    return IPv6(**header) / ICMPv6EchoReply(id=identifier, seq=sequence, data=edit(echo[8:]))


def prohibited(request, sender, quote=None, transport_bytes=None):
    """An ICMP error about `request`, or about `quote` in its place."""
    quoted = bytes(request if quote is None else quote)
    if transport_bytes is not None:
        quoted = quoted[: len(quoted) - len(request.payload) + transport_bytes]
    if request.version == 4:
        return IP(src=sender, dst=request.src) / ICMP(type=3, code=13) / quoted
    return IPv6(src=sender, dst=request.src) / ICMPv6DestUnreach(code=1) / quoted


def flipped(data, position):
    changed = bytearray(bytes(data))
    changed[position] ^= 0xFF
    return bytes(changed)
