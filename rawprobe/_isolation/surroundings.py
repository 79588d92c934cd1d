"""What shows without sending anything: socket files, descriptors, listeners and seccomp."""

import contextlib
import glob
import itertools
import os
import re
import socket
import stat
import sys
from collections.abc import Iterator

from .._net.addresses import SOCKET_FAMILY, Address, with_port

_MAX_ENTRIES = 256
# A stat can hang on these.
_REMOTE = ("nfs", "cifs", "smb", "fuse", "ceph", "autofs")
_LISTENING = "0A"


def _lines(name: str) -> list[str]:
    # Mounts and networks can belong to a thread.
    for process in ("thread-self", "self"):
        with contextlib.suppress(OSError), open(f"/proc/{process}/{name}", "rb") as file:
            return os.fsdecode(file.read()).split("\n")[:-1]
    return []


def is_socket_file(path: str) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(path).st_mode)
    except OSError:
        return False


def _sockets_in(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return [
                entry.path
                for entry in itertools.islice(entries, _MAX_ENTRIES)
                if not (entry.is_symlink() or entry.is_file() or entry.is_dir())
                if is_socket_file(entry.path)
            ]
    except OSError:
        return []


def mounted_sockets() -> list[str]:
    """Socket files that are bind mounts, or lie directly in a folder that is one."""
    found = []
    for line in _lines("mountinfo"):
        mount, _, filesystem = line.partition(" - ")
        root, place = mount.split(" ")[3:5]
        path = re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), place)
        if root != "/" and not filesystem.startswith((*_REMOTE, "proc", "sysfs", "cgroup")):
            found += [path] if is_socket_file(path) else _sockets_in(path)
    return list(dict.fromkeys(found))


def _peer_of(descriptor: int) -> str | None:
    if not (os.get_inheritable(descriptor) and stat.S_ISSOCK(os.fstat(descriptor).st_mode)):
        return None
    borrowed = socket.socket(fileno=descriptor)
    try:
        peer = borrowed.getpeername()
    finally:
        borrowed.detach()
    if isinstance(peer, tuple):
        return with_port(peer[0], peer[1]) if isinstance(peer[0], str) else "a socket"
    # Shells, sshd and service managers make the standard streams of such sockets.
    return None if descriptor <= 2 else "a Unix socket"


def inherited_connections() -> Iterator[str]:
    """Connected sockets that a workload would inherit, and that no firewall on new ones stops."""
    with contextlib.suppress(OSError):
        for descriptor in sorted(map(int, os.listdir("/dev/fd"))):
            with contextlib.suppress(OSError):
                if peer := _peer_of(descriptor):
                    yield f"{descriptor} to {peer}"


def _is_reached_by_loopback(hex_address: str) -> bool:
    """The table shows each 32-bit word in this machine's byte order."""
    words = (int(hex_address[at : at + 8], 16) for at in range(0, len(hex_address), 8))
    packed = b"".join(word.to_bytes(4, sys.byteorder) for word in words)
    address = Address.from_packed(packed).unmapped()
    return address.is_loopback or not address.value


def unowned_listeners() -> list[int]:
    """TCP ports on loopback whose socket no process in view holds: a forwarder's, as a rule."""
    # The tables take milliseconds to read even when empty.
    counts = (line.split() for name in ("sockstat", "sockstat6") for line in _lines(f"net/{name}"))
    if not any(words[0].startswith("TCP") and words[2] != "0" for words in counts):
        return []
    ports = {}
    for line in _lines("net/tcp")[1:] + _lines("net/tcp6")[1:]:
        _, local, _, state, *rest = line.split()
        address, _, port = local.partition(":")
        if state == _LISTENING and _is_reached_by_loopback(address):
            ports[f"socket:[{rest[5]}]"] = int(port, 16)
    for link in glob.iglob("/proc/[0-9]*/fd/*"):
        if not ports:
            break
        with contextlib.suppress(OSError):
            ports.pop(os.readlink(link), None)
    return sorted(set(ports.values()))


def _is_refused(family: int, style: int) -> bool:
    try:
        socket.socket(family, style).close()
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def ip_sockets_are_refused() -> bool:
    styles = (socket.SOCK_STREAM, socket.SOCK_DGRAM)
    return all(_is_refused(family, style) for family in SOCKET_FAMILY.values() for style in styles)
