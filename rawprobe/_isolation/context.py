"""Where a check runs. Whatever the sandbox will not tell is left out with a note."""

import contextlib
import os
import pwd
import stat
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .._net.addresses import Address
from .._net.network import Network, Route
from .._net.routes import read_network, route_source

_CAPABILITIES = """
    CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP LINUX_IMMUTABLE
    NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO
    SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME
    SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE MAC_ADMIN SYSLOG
    WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE
"""
_ESCAPING_CAPABILITIES = ("CAP_NET_ADMIN", "CAP_SYS_ADMIN")
# The IDs that Linux releases have given the first network namespace.
_FIRST_NAMESPACES = (4026531833, 4026531840, 4026531992)
_HOST_INTERFACES = ("docker0", "podman0", "cni0", "cni-podman0", "virbr0", "lxcbr0", "lxdbr0")
_ENGINE_SOCKETS = (
    "/run/docker.sock",
    "/var/run/docker.sock",
    "/run/podman/podman.sock",
    "/run/containerd/containerd.sock",
    "/run/crio/crio.sock",
    "/run/user/{uid}/docker.sock",
    "/run/user/{uid}/podman/podman.sock",
    "~/.docker/run/docker.sock",
)
_MAX_ROUTES = 256


def _from_own_process(name: str) -> tuple[str, str]:
    # Namespaces and capabilities belong to a thread.
    return f"/proc/thread-self/{name}", f"/proc/self/{name}"


def namespace_id() -> int | None:
    for path in _from_own_process("ns/net"):
        with contextlib.suppress(OSError):
            return os.stat(path).st_ino
    return None


def capabilities() -> list[str] | None:
    """The permitted set, since a process can switch those on at will."""
    for path in _from_own_process("status"):
        with contextlib.suppress(OSError), open(path, errors="replace") as status:
            for line in status:
                if line.startswith("CapPrm:"):
                    held = int(line.split()[1], 16)
                    names = enumerate(_CAPABILITIES.split())
                    return [f"CAP_{name}" for bit, name in names if held >> bit & 1]
    return None


def _resolvers() -> list[Address] | None:
    found = []
    try:
        with open("/etc/resolv.conf", errors="replace") as lines:
            for words in map(str.split, lines):
                if len(words) > 1 and words[0] == "nameserver":
                    with contextlib.suppress(OSError, ValueError):
                        address = Address.from_text(words[1])
                        address.zone_index()
                        found.append(address)
    except FileNotFoundError:
        return []
    except OSError:
        return None
    return list(dict.fromkeys(found))


def _user_name() -> str | None:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except (KeyError, OSError):
        return None


def engine_sockets() -> list[str]:
    paths = [os.path.expanduser(path.format(uid=os.geteuid())) for path in _ENGINE_SOCKETS]
    for variable in ("DOCKER_HOST", "CONTAINER_HOST"):
        if (value := os.environ.get(variable, "")).startswith("unix://"):
            paths.append(value.removeprefix("unix://"))
    found: dict[int, str] = {}
    for path in paths:
        with contextlib.suppress(OSError):
            if stat.S_ISSOCK((info := os.stat(path)).st_mode):
                found.setdefault(info.st_ino, path)
    return list(found.values())


def _describe_route(route: Route) -> dict[str, str | None]:
    return {
        "destination": f"{route.destination}/{route.prefix}",
        "kind": route.kind,
        "gateway": str(route.gateway) if route.gateway else None,
        "interface": route.interface or None,
    }


class Context(NamedTuple):
    namespace: int | None
    capabilities: list[str] | None
    network: Network | None
    resolvers: list[Address] | None
    notes: list[str]

    @classmethod
    def read(cls) -> "Context":
        notes, network = [], None
        try:
            network = read_network()
        except OSError as error:
            cause = f"{route_source()}: {error.strerror or error}"
            notes.append(f"Interfaces and routes are left out: {cause}.")
        context = cls(namespace_id(), capabilities(), network, _resolvers(), notes)
        if sys.platform == "darwin":
            notes.append("macOS has no network namespaces and no capabilities.")
        else:
            if context.namespace is None:
                notes.append("The network namespace is left out: /proc cannot be read.")
            if context.capabilities is None:
                notes.append("Capabilities are left out: /proc cannot be read.")
        if context.resolvers is None:
            notes.append("Resolvers are left out: /etc/resolv.conf cannot be read.")
        return context

    def own_addresses(self) -> set[Address]:
        return self.network.own_addresses() if self.network else set()

    def name_servers(self) -> list[Address]:
        """With none configured, the C library uses this machine."""
        return self.resolvers or [Address.from_text("127.0.0.1")]

    def gateways(self) -> list[Address]:
        return self.network.gateways() if self.network else []

    def warnings(self) -> Iterator[str]:
        links = self.network.interfaces if self.network else []
        bridges = [link.name for link in links if link.name in _HOST_INTERFACES]
        if self.namespace in _FIRST_NAMESPACES or bridges:
            sign = f"it has {bridges[0]}" if bridges else "it is the first network namespace"
            yield f"This looks like the host and not a sandbox: {sign}."
        if held := [name for name in _ESCAPING_CAPABILITIES if name in (self.capabilities or ())]:
            yield f"With {' and '.join(held)} this process may undo its isolation."
        if sys.platform == "darwin" and os.geteuid() == 0:
            yield "As root this process may undo its isolation."
        for path in engine_sockets():
            yield f"A container engine's socket is in view and may be a way out: {path}."
        if any(e.is_tentative for link in links for e in link.addresses if not e.address.zone):
            yield "An IPv6 address is not usable yet, so IPv6 may open in a moment; try --watch."

    def to_dict(self, proxies: Sequence[str]) -> dict[str, Any]:
        interfaces = routes = None
        notes = list(self.notes)
        if self.network:
            interfaces = [
                {
                    "name": link.name,
                    "up": link.is_up,
                    "addresses": [f"{e.address.host}/{e.prefix}" for e in link.addresses],
                }
                for link in self.network.interfaces
            ]
            outward = [route for route in self.network.routes if route.kind != "local"]
            routes = [_describe_route(route) for route in outward[:_MAX_ROUTES]]
            if len(outward) > _MAX_ROUTES:
                notes.append(f"Only {_MAX_ROUTES} of {len(outward):,} routes are listed.")
        return {
            "user": _user_name(),
            "uid": os.geteuid(),
            "capabilities": self.capabilities,
            "namespace": self.namespace,
            "interfaces": interfaces,
            "routes": routes,
            "resolvers": None if self.resolvers is None else list(map(str, self.resolvers)),
            "proxies": list(proxies),
            "notes": notes,
        }
