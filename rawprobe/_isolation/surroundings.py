"""What shows without sending anything: socket files, descriptors, listeners and seccomp."""

import contextlib
import errno
import itertools
import os
import re
import socket
import stat
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

from .._net import netlink
from .._net.addresses import SOCKET_FAMILY, Address

_T = TypeVar("_T")
_MAX_ENTRIES = 256
# A stat can hang on these.
_REMOTE = ("nfs", "cifs", "smb", "fuse", "ceph", "autofs")
_LISTENING, _ACCEPTS = "0A", "00010000"
_TCP_REPAIR = 19
_REFUSALS = (errno.EPERM, errno.EACCES, errno.EAFNOSUPPORT)
_PROTOCOLS = {socket.SOCK_STREAM: "tcp", socket.SOCK_DGRAM: "udp"}


class Connection(NamedTuple):
    """One with no address is not over IP."""

    descriptor: int
    address: Address | None = None
    protocol: str | None = None
    port: int | None = None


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


def _peer_of(descriptor: int) -> Connection | None:
    if not (os.get_inheritable(descriptor) and stat.S_ISSOCK(os.fstat(descriptor).st_mode)):
        return None
    borrowed = socket.socket(fileno=descriptor)
    try:
        peer, protocol = borrowed.getpeername(), _PROTOCOLS.get(borrowed.type)
    finally:
        borrowed.detach()
    if borrowed.family in SOCKET_FAMILY.values():
        return Connection(descriptor, Address.from_text(peer[0]), protocol, peer[1])
    # Shells, sshd and service managers make the standard streams of such sockets.
    return None if descriptor <= 2 else Connection(descriptor)


def inherited_connections() -> Iterator[Connection]:
    """Connected sockets that a workload would inherit, and that no firewall on new ones stops."""
    with contextlib.suppress(OSError):
        for descriptor in sorted(map(int, os.listdir("/dev/fd"))):
            with contextlib.suppress(OSError):
                if connection := _peer_of(descriptor):
                    yield connection


def _loopback_address(hex_address: str) -> Address | None:
    """By which a listener is reached. The table shows 32-bit words in this machine's byte order."""
    words = (int(hex_address[at : at + 8], 16) for at in range(0, len(hex_address), 8))
    packed = b"".join(word.to_bytes(4, sys.byteorder) for word in words)
    address = Address.from_packed(packed).unmapped()
    if not address.value:
        return Address.from_text("127.0.0.1" if address.family == 4 else "::1")
    return address if address.is_loopback else None


def _unowned(sockets: dict[str, _T]) -> Iterable[_T]:
    if not sockets:
        return ()
    import glob

    for link in glob.iglob("/proc/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            sockets.pop(os.readlink(link), None)
        if not sockets:
            break
    return sockets.values()


def unowned_listeners() -> list[tuple[Address, int]]:
    """TCP listeners on loopback whose socket no process in view holds: forwarders, as a rule."""
    # The tables take milliseconds to read even when empty.
    counts = (line.split() for name in ("sockstat", "sockstat6") for line in _lines(f"net/{name}"))
    if not any(words[0].startswith("TCP") and words[2] != "0" for words in counts):
        return []
    found = {}
    for line in _lines("net/tcp")[1:] + _lines("net/tcp6")[1:]:
        _, local, _, state, *rest = line.split()
        host, _, port = local.partition(":")
        if state == _LISTENING and (address := _loopback_address(host)):
            found[f"socket:[{rest[5]}]"] = address, int(port, 16)
    return sorted(set(_unowned(found)))


def unowned_abstract_sockets() -> list[str]:
    """Listeners in the abstract namespace, which comes with the network and has no permissions."""
    rows = (line.split(maxsplit=7) for line in _lines("net/unix")[1:])
    found = {
        f"socket:[{row[6]}]": row[7]
        for row in rows
        if len(row) == 8 and row[3] == _ACCEPTS and row[7].startswith("@")
    }
    return sorted(set(_unowned(found))) if found and _may_use_unix_sockets() else []


def names_in_hosts_file() -> set[str]:
    with contextlib.suppress(OSError), open("/etc/hosts", errors="replace") as lines:
        return {name.lower() for line in lines for name in line.partition("#")[0].split()[1:]}
    return set()


def may_connect_to(path: str) -> bool:
    """Whether this process has all that it takes, short of connecting."""
    is_permitted = is_socket_file(path) and os.access(path, os.W_OK)
    return is_permitted and _may_use_unix_sockets()


def _may_use_unix_sockets() -> bool:
    """seccomp may refuse the socket or the connect. An empty name is nobody's."""
    try:
        with socket.socket(socket.AF_UNIX) as trial:
            trial.connect("")
    except OSError as error:
        return error.errno not in _REFUSALS or uring_evades_seccomp()
    return True


def has_own_firewall() -> bool:
    """Whether this namespace has any rule, be it one that only redirects. Takes CAP_NET_ADMIN."""
    with contextlib.suppress(OSError):
        if netlink.has_nftables_rules():
            return True
    return bool(_lines("net/ip_tables_names") or _lines("net/ip6_tables_names"))


def may_change_firewall() -> bool:
    """CAP_NET_ADMIN counts only in the user namespace that owns the network. A socket option that
    needs the same shows whether it does."""
    try:
        with socket.socket() as trial:
            trial.setsockopt(socket.IPPROTO_TCP, _TCP_REPAIR, 1)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return True


def may_use_packet_sockets() -> bool:
    return sys.platform == "linux" and not _is_refused(socket.AF_PACKET, socket.SOCK_DGRAM)


def _is_refused(family: int, style: int) -> bool:
    try:
        socket.socket(family, style).close()
    except OSError as error:
        return error.errno in _REFUSALS
    return False


def uring_evades_seccomp() -> bool:
    """A filter on system calls never sees what is asked of io_uring."""
    if "Seccomp:\t2" not in _lines("status"):
        return False
    from .._net.uring import uring_refusal

    return uring_refusal() is None


def ip_sockets_are_refused() -> bool:
    styles = (socket.SOCK_STREAM, socket.SOCK_DGRAM)
    are_refused = all(_is_refused(f, style) for f in SOCKET_FAMILY.values() for style in styles)
    return are_refused and not uring_evades_seccomp()
