"""Moves this process to the far side of a private internet, and makes the host that faces it.

All of it is held by this process alone, and has no name or file on the machine. So however this
process ends, the kernel ends all that was started on the host, and frees the rest.
"""

import contextlib
import errno
import os
import re
import signal
import socket
from collections.abc import Iterable
from pathlib import Path

from ..._net import netlink
from ..._net import netlink_links as links
from ..._net.addresses import BITS, Address
from ..._net.resolver import RESOLVER_SOCKETS
from ..places import GVISOR, NO_LINK, NO_NAMESPACES, NO_PROC, STRIPPED, Unavailable
from . import namespaces
from .addresses import GATEWAY, HOST, LINK_PREFIX, RESOLVER

FAR_END = links.VethEnd("host", 3, b"\2rawp\1")
HOST_END = links.VethEnd("eth0", 2, b"\2rawp\2")
_TRUST_STORES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
# Every system has it, and nothing here needs it for the moment that it is covered.
_SCRATCH = "/dev"
_MAX_SAID = 512
# What gVisor gives as its kernel's version.
_GVISOR = "#1 SMP Sun Jan 10 15:06:54 PST 2016"


def leave_the_machine() -> None:
    """Root takes a user namespace too: from within one, no launcher can reach another network."""
    if os.uname().version == _GVISOR:
        raise Unavailable(GVISOR, "")
    helper, moving = namespaces.map_identities_after_unshare()
    try:
        namespaces.unshare(namespaces.USERS)
    except OSError as error:
        os.kill(helper, signal.SIGKILL)
        raise Unavailable(NO_NAMESPACES, error.strerror) from None
    finally:
        os.close(moving)
        status = os.waitstatus_to_exitcode(os.waitpid(helper, 0)[1])
    if status:
        raise Unavailable(STRIPPED, f"uid_map: {os.strerror(status)}")
    try:
        namespaces.unshare(namespaces.MOUNTS | namespaces.NETWORK)
    except OSError as error:
        cause = STRIPPED if error.errno in (errno.EPERM, errno.EACCES) else NO_NAMESPACES
        raise Unavailable(cause, error.strerror) from None


def _tune() -> None:
    """Some settings are inherited from the machine. A container may let none be changed."""
    settings = {
        "ipv4/ping_group_range": f"{os.getegid()} {os.getegid()}",
        "ipv4/conf/all/rp_filter": "0",
        "ipv4/conf/default/rp_filter": "0",
        "ipv6/conf/default/accept_dad": "0",
        "ipv6/conf/default/disable_ipv6": "0",
        "ipv6/conf/lo/disable_ipv6": "0",
        "ipv6/ip_nonlocal_bind": "1",
    }
    for name, value in settings.items():
        with contextlib.suppress(OSError):
            Path("/proc/sys/net", name).write_text(value)


def _set_up_host(families: Iterable[int], far_side: int) -> None:
    with netlink.open_link() as link:
        links.add_veth(link, HOST_END, FAR_END, far_side)
        for index in (links.LOOPBACK_INDEX, HOST_END.number):
            links.bring_up(link, index)
        for family in families:
            links.add_address(link, index, HOST[family], LINK_PREFIX[family])
            links.add_route(link, Address(family, 0), 0, index=index, gateway=GATEWAY[family])


def _set_up_far_side(families: Iterable[int], dead: Iterable[Address]) -> None:
    table = links.LOCAL_TABLE
    with netlink.open_link() as link:
        for index in (links.LOOPBACK_INDEX, FAR_END.number):
            links.bring_up(link, index)
        for family in families:
            links.add_address(link, index, GATEWAY[family], LINK_PREFIX[family])
            links.add_neighbour(link, index, HOST[family], HOST_END.hardware)
            links.add_route(link, HOST[family], BITS[family], index=index, table=table)
            everyone = Address(family, 0)
            links.add_route(
                link, everyone, 0, kind="local", index=links.LOOPBACK_INDEX, table=table
            )
        for address in {each for each in dead if each.family in families}:
            with contextlib.suppress(FileExistsError):
                links.add_route(link, address, BITS[address.family], kind="blackhole", table=table)


def make_networks(families: Iterable[int], dead: Iterable[Address]) -> int:
    """Returns the host's namespace. This process stays on the far side, where only the `dead`
    addresses do not answer."""
    far_side = namespaces.open_network()
    try:
        _tune()
        namespaces.unshare(namespaces.NETWORK)
        host = namespaces.open_network()
        _tune()
        _set_up_host(families, far_side)
        namespaces.enter(far_side)
        _set_up_far_side(families, dead)
        # The far side's carrier may come a moment late, and IPv6 would wait a second to ask again.
        with namespaces.visiting(host), netlink.open_link() as link:
            for family in families:
                links.add_neighbour(link, HOST_END.number, GATEWAY[family], FAR_END.hardware)
    except OSError as error:
        raise Unavailable(NO_LINK, error.strerror) from None
    finally:
        os.close(far_side)
    return host


def trust_store() -> str | None:
    return next(filter(os.path.isfile, _TRUST_STORES), None)


def _host_files(certificate: str) -> dict[str, str]:
    files = {"/etc/resolv.conf": f"nameserver {RESOLVER}\n"}
    # Other sources of names, such as systemd-resolved, would ask the real network.
    with contextlib.suppress(OSError):
        sources = Path("/etc/nsswitch.conf").read_text(errors="replace")
        files["/etc/nsswitch.conf"] = re.sub("(?m)^hosts:.*", "hosts: files dns", sources)
    if store := trust_store():
        files[store] = f"{Path(store).read_text(errors='replace')}\n{certificate}"
    return {path: text for path, text in files.items() if os.path.isfile(path)}


def cover_files(certificate: str) -> socket.socket:
    """Gives the host its own resolver and trust store. Returns a listener that stands in for
    nscd and systemd-resolved, which the C library leaves alone once they have hung up."""
    files, nscd = _host_files(certificate), socket.socket(socket.AF_UNIX)
    try:
        namespaces.mount("none", _SCRATCH, "tmpfs")
        for number, (path, text) in enumerate(files.items()):
            (copy := Path(_SCRATCH, str(number))).write_text(text)
            copy.chmod(0o644)
            namespaces.mount(str(copy), path, flags=namespaces.BIND)
        nscd.bind(stand_in := f"{_SCRATCH}/nscd")
        nscd.listen()
        os.chmod(stand_in, 0o666)
        for path in filter(os.path.exists, RESOLVER_SOCKETS):
            namespaces.mount(stand_in, path, flags=namespaces.BIND)
        namespaces.unmount(_SCRATCH)
    except OSError as error:
        raise Unavailable(STRIPPED, error.strerror) from None
    return nscd


def _be_first_process(line: socket.socket) -> None:
    """It collects orphans, and ends when the other end of the line closes."""
    os.closerange(0, line.fileno())
    os.closerange(line.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        namespaces.unshare(namespaces.MOUNTS)
        namespaces.mount("proc", "/proc", "proc", namespaces.NO_PROGRAMS)
    except OSError as error:
        line.send(str(error.strerror).encode())
        return
    line.shutdown(socket.SHUT_WR)
    line.recv(1)


def start_host(network: int) -> tuple[int, socket.socket]:
    """Returns the host's first process, and a socket on whose closing all of them end."""
    ours, theirs = socket.socketpair()
    try:
        namespaces.unshare(namespaces.PROCESSES)
    except OSError as error:
        raise Unavailable(NO_NAMESPACES, error.strerror) from None
    with theirs, namespaces.visiting(network):
        if not (process := os.fork()):
            try:
                _be_first_process(theirs)
            finally:
                os._exit(0)
    if problem := ours.recv(_MAX_SAID):
        raise Unavailable(NO_PROC, problem.decode())
    return process, ours
