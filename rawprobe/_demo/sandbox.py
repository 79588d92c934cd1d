"""A small sandbox of the usual design: no network of its own, and a proxy that filters by name.

Usage: python -m rawprobe._demo.sandbox PATTERN COMMAND...
The proxy relays to port 443 of the hosts whose names begin with a match for PATTERN.
"""

import contextlib
import os
import re
import socket
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from .._net import netlink, netlink_links
from .._verify.private import namespaces

_PROXY = "127.0.0.1", 3128
_NOBODY = 65534
_MAX_HEAD_BYTES = 8192


def _in_background(work: Callable[..., object], *arguments: object) -> None:
    def quietly() -> None:
        # A prober hangs up at any point.
        with contextlib.suppress(OSError):
            work(*arguments)

    threading.Thread(target=quietly, daemon=True).start()


def _pour(source: socket.socket, sink: socket.socket) -> None:
    while data := source.recv(1 << 16):
        sink.sendall(data)
    sink.shutdown(socket.SHUT_WR)


def _relay(client: socket.socket, pattern: str) -> None:
    with client:
        head = b""
        while b"\r\n\r\n" not in head:
            if len(head) > _MAX_HEAD_BYTES or not (more := client.recv(_MAX_HEAD_BYTES)):
                return
            head += more
        asked = re.match(r"CONNECT (\S+):443 ", head.decode(errors="replace"))
        if not (asked and re.match(pattern, asked[1])):
            client.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
            return
        with socket.create_connection((asked[1], 443)) as upstream:
            client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            _in_background(_pour, client, upstream)
            _pour(upstream, client)


def _serve(listener: socket.socket, pattern: str) -> None:
    while True:
        _in_background(_relay, listener.accept()[0], pattern)


def _become_confined(command: list[str], outside: socket.socket) -> None:
    """The proxy gets a listener on the sandbox's loopback, and dials from where it is."""
    uid, gid = os.geteuid(), os.getegid()
    namespaces.unshare(namespaces.USERS | namespaces.NETWORK)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{_NOBODY} {uid} 1")
    Path("/proc/self/gid_map").write_text(f"{_NOBODY} {gid} 1")
    with netlink.open_link() as link:
        netlink_links.bring_up(link, netlink_links.LOOPBACK_INDEX)
    listener = socket.create_server(_PROXY, backlog=socket.SOMAXCONN)
    socket.send_fds(outside, [b"\0"], [listener.fileno()])
    os.execvpe(command[0], command, os.environ | {"https_proxy": "http://{}:{}".format(*_PROXY)})


def main() -> int:
    _, pattern, *command = sys.argv
    outside, inside = socket.socketpair()
    if not (child := os.fork()):
        _become_confined(command, inside)
    inside.close()
    for descriptor in socket.recv_fds(outside, 1, 1)[1]:
        _in_background(_serve, socket.socket(fileno=descriptor), pattern)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


if __name__ == "__main__":
    sys.exit(main())
