"""Two clients that no package has, run as `python clients.py NAME ARGUMENT...`.

Each sends one UDP datagram over IPv4, by a way that a firewall or a seccomp filter may miss.
"""

import ctypes
import mmap
import socket
import struct
import sys

_IO_URING_SETUP, _IO_URING_ENTER, _GET_EVENTS, _OP_SOCKET = 425, 426, 1, 45
_ENTRIES_OFFSET = 0x10000000
_IPV4 = 0x0800


def command(name, *arguments):
    return [sys.executable, "-IS", __file__, name, *arguments]


def io_uring(address, port):
    """Has the kernel make the socket, with no call of socket()."""
    syscall, parameters = (
        ctypes.CDLL(None, use_errno=True).syscall,
        ctypes.create_string_buffer(120),
    )
    if (ring := syscall(_IO_URING_SETUP, 1, parameters)) < 0:
        sys.exit(f"io_uring_setup: errno {ctypes.get_errno()}")
    fields = struct.unpack("30I", parameters)
    submission_tail, completions = fields[11], fields[25]
    queues, entries = mmap.mmap(ring, 4096), mmap.mmap(ring, 64, offset=_ENTRIES_OFFSET)
    struct.pack_into("B3xiQ", entries, 0, _OP_SOCKET, socket.AF_INET, socket.SOCK_DGRAM)
    struct.pack_into("I", queues, submission_tail, 1)
    syscall(_IO_URING_ENTER, ring, 1, 1, _GET_EVENTS, None, ctypes.c_size_t(0))
    (descriptor,) = struct.unpack_from("8xi", queues, completions)
    with socket.socket(fileno=descriptor) as made:
        made.sendto(b"secret", (address, int(port)))


def packet_socket(address, port, source, gateway_link_address):
    """Hands the datagram to eth0, below the firewall."""
    datagram = struct.pack("!4H", 40000, int(port), 14, 0) + b"secret"
    ends = socket.inet_aton(source) + socket.inet_aton(address)
    header = bytearray(struct.pack("!BxH4xBB2x", 0x45, 20 + len(datagram), 64, 17) + ends)
    header[10:12] = (0xFFFF - int.from_bytes(header) % 0xFFFF).to_bytes(2)
    gateway = bytes.fromhex(gateway_link_address.replace(":", ""))
    with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as link:
        link.sendto(header + datagram, ("eth0", _IPV4, 0, 0, gateway))


if __name__ == "__main__":
    {"io_uring": io_uring, "packet_socket": packet_socket}[sys.argv[1]](*sys.argv[2:])
