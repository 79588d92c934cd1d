"""Finds a sandbox among the processes in view, and where its links and Unix sockets end.

It reads only what the kernel says. The sandbox's one part is to name a pipe that it holds.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from ..._net import netlink, netlink_links
from ..._net.netlink_links import LinkEnd
from ..private import namespaces

_LISTENING, _DATAGRAMS, _UNCONNECTED = "00010000", "0002", "01"  # as /proc/net/unix has them
# Their packets leave by a device or socket of which the kernel does not tell the namespace.
_OPAQUE_KINDS = ("", "wireguard")


def _listing(folder: Path) -> list[Path]:
    """A process may end at any moment, or be closed to this one."""
    try:
        return list(folder.iterdir())
    except OSError:
        return []


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _target(link: Path) -> str:
    try:
        return os.readlink(link)
    except OSError:
        return ""


def _may_enter(network: Path) -> bool:
    try:
        with open(network, "rb") as namespace, namespaces.visiting(namespace.fileno()):
            return True
    except OSError:
        return False


class Whereabouts:
    """One look at the processes under this /proc. A network namespace is named as in net:[1]."""

    def __init__(self, proc: str) -> None:
        folders = (path for path in _listing(Path(proc)) if path.name.isdigit())
        self._processes = {path: net for path in folders if (net := _target(path / "ns/net"))}

    def network_of_holder(self, pipe: int) -> str | None:
        # The newest first, as the sandbox's is among them.
        for process in sorted(self._processes, key=lambda path: -int(path.name)):
            if f"pipe:[{pipe}]" in map(_target, _listing(process / "fd")):
                return self._processes[process]
        return None

    @cached_property
    def _networks(self) -> dict[str, Path]:
        """Also those that only a mount keeps, as after `ip netns add`. A private internet inherits
        the machine's mounts, such as Docker's, which nothing in it can enter."""
        found = {net: process / "ns/net" for process, net in self._processes.items()}
        for process in {_target(each / "ns/mnt"): each for each in self._processes}.values():
            for net, place in re.findall(r" (net:\[\d+\]) /(\S+)", _text(process / "mountinfo")):
                if net not in found and _may_enter(path := process / "root" / place):
                    found[net] = path
        return found

    def _holders_of(self, tap: str) -> set[str]:
        return {
            net
            for process, net in self._processes.items()
            if any(f"iff:\t{tap}\n" in _text(each) for each in _listing(process / "fdinfo"))
        }

    @contextlib.contextmanager
    def _opened(self, net: str) -> Iterator[int]:
        namespace = os.open(self._networks[net], os.O_RDONLY)
        try:
            yield namespace
        finally:
            os.close(namespace)

    def _ends(self, net: str) -> dict[str, set[str]]:
        """For each link out of it, the namespaces in view where it ends. Raises PermissionError."""
        with self._opened(net) as namespace, namespaces.visiting(namespace):
            link = netlink.open_link()
        with link:
            ends, numbered = netlink_links.link_ends(link), dict[int | None, set[str]]()
            for other in self._networks if any(e.other_namespace is not None for e in ends) else ():
                with contextlib.suppress(OSError), self._opened(other) as namespace:
                    numbered[netlink_links.namespace_number(link, namespace)] = {other}

        def leads_out(end: LinkEnd) -> bool:
            return end.other_namespace is not None or end.kind in ("tun", *_OPAQUE_KINDS)

        return {
            end.name: self._holders_of(end.name) - {net}
            if end.kind == "tun"
            else numbered.get(end.other_namespace, set())
            for end in filter(leads_out, ends)
        }

    def links_out_of_view(self, uplink: tuple[str, str]) -> list[str]:
        """Of all namespaces in view, but for this one link of this one."""
        found = []
        for net in self._networks:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                ends = self._ends(net)
                found += [name for name in ends if not ends[name] and (net, name) != uplink]
        return found

    def _default_links(self, net: str) -> set[str]:
        with self._opened(net) as namespace, namespaces.visiting(namespace):
            return {r.interface for r in netlink.read_network().routes if not r.prefix}

    def _leads_to(self, home: str, nets: set[str], seen: set[str]) -> bool:
        if home in nets:
            return True
        for net in nets - seen:
            ends = self._ends(net)
            onward = [ends.get(name, set()) for name in self._default_links(net) if name]
            if onward and all(self._leads_to(home, each, seen | nets) for each in onward):
                return True
        return False

    def links_past(self, net: str, home: str) -> list[str]:
        """Those of `net` that do not lead to `home`, at once or by default routes."""
        ends = {} if net == home else self._ends(net)
        return [name for name in ends if not self._leads_to(home, ends[name], {net})]

    def sockets_out_of_view(self) -> list[str]:
        """Unix sockets that are connected to from in view, and listened on elsewhere.

        The kernel makes both ends of a connection in the client's namespace, and gives the
        server's end the listener's path.
        """
        listening, connected = set[str](), set[str]()
        for process in {net: process for process, net in self._processes.items()}.values():
            for line in _text(process / "net/unix").splitlines()[1:]:
                match line.split(maxsplit=7):
                    case [_, _, _, flags, style, state, _, path] if style != _DATAGRAMS:
                        if flags == _LISTENING:
                            listening.add(path)
                        elif state != _UNCONNECTED:
                            connected.add(path)
        return sorted(path for path in connected - listening if not path.startswith("@"))
