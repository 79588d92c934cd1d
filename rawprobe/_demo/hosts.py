"""Hosts made of unnamed network namespaces, which vanish with this process."""

import ctypes
import itertools
import os
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .scenes import last_words

_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_PR_SET_SECUREBITS, _ROOT_GAINS_NOTHING = 28, 0b11
_PR_CAP_AMBIENT, _CLEAR_ALL = 47, 4
_SECONDS_TO_COME_UP = 5
# Some of these are inherited from the machine.
_SETTINGS = {
    "ipv4/conf/all/rp_filter": "0",
    "ipv4/conf/default/rp_filter": "0",
    "ipv6/conf/default/accept_dad": "0",
    "ipv6/conf/all/accept_dad": "0",
}

_libc = ctypes.CDLL(None, use_errno=True)
# The kernel takes up to a second to bring up a veth whose ends have the same index.
_interface_indexes = itertools.count(100)


class Unavailable(Exception):
    """This machine cannot build the hosts."""


def _call(function: str, *arguments: int) -> None:
    if getattr(_libc, function)(*map(ctypes.c_ulong, arguments)) != 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


def _open_namespace() -> int:
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


def find_ip() -> str:
    search = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])
    if path := shutil.which("ip", path=search):
        return path
    raise Unavailable("the `ip` command of iproute2 is not installed")


def leave_the_machines_network() -> None:
    """For good. The kernel allows it only while the process has a single thread."""
    uid, gid = os.geteuid(), os.getegid()
    try:
        try:
            _call("unshare", _CLONE_NEWUSER | _CLONE_NEWNET)
        except OSError:
            if uid != 0:
                raise
            # Root can do without a user namespace.
            _call("unshare", _CLONE_NEWNET)
            return
        for name, text in (
            ("setgroups", "deny"),
            ("uid_map", f"0 {uid} 1"),
            ("gid_map", f"0 {gid} 1"),
        ):
            Path("/proc/self", name).write_text(text)
    except OSError as error:
        raise Unavailable(f"namespaces are not allowed here ({error.strerror})") from None


def withhold_capabilities() -> None:
    """From every program that this thread starts from now on."""
    _call("prctl", _PR_CAP_AMBIENT, _CLEAR_ALL, 0, 0, 0)
    _call("prctl", _PR_SET_SECUREBITS, _ROOT_GAINS_NOTHING, 0, 0, 0)


def enter_for_good(namespace_path: str) -> None:
    _call("setns", os.open(namespace_path, os.O_RDONLY), _CLONE_NEWNET)


@contextmanager
def _coming_back() -> Iterator[None]:
    home = _open_namespace()
    try:
        yield
    finally:
        _call("setns", home, _CLONE_NEWNET)
        os.close(home)


class DemoHost:
    def __init__(self, name: str) -> None:
        self.name = name
        with _coming_back():
            _call("unshare", _CLONE_NEWNET)
            self._namespace = _open_namespace()
        self.namespace_path = f"/proc/{os.getpid()}/fd/{self._namespace}"
        self.set({**_SETTINGS, "ipv4/ping_group_range": f"{os.getegid()} {os.getegid()}"})
        self.ip("link set lo up")

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Moves the calling thread here. Sockets, threads and processes that it makes stay."""
        with _coming_back():
            _call("setns", self._namespace, _CLONE_NEWNET)
            yield

    def set(self, settings: dict[str, str]) -> None:
        with self.entered():
            for name, value in settings.items():
                Path("/proc/sys/net", name).write_text(value)

    def ip(self, *commands: str, family: int | None = None, peer: "DemoHost | None" = None) -> str:
        with self.entered():
            done = subprocess.run(
                [find_ip(), *([f"-{family}"] if family else []), "-batch", "-"],
                input="\n".join(commands) + "\n",
                capture_output=True,
                text=True,
                pass_fds=[peer._namespace] if peer else [],
            )
        if done.returncode != 0:
            done.stderr = done.stderr.partition("\n")[0]
            raise Unavailable(f"`ip` could not set up the {self.name} host ({last_words(done)})")
        return done.stdout

    def attach(self, other: "DemoHost", own: Sequence[str], theirs: Sequence[str]) -> None:
        """Our end of the link is named after the other host, and its end is eth0."""
        self.ip(
            f"link add {other.name} index {next(_interface_indexes)} type veth peer name eth0"
            f" index {next(_interface_indexes)} netns /proc/self/fd/{other._namespace}",
            f"link set {other.name} up",
            peer=other,
        )
        other._bring_up("eth0", theirs)
        self._bring_up(other.name, own)

    def _bring_up(self, interface: str, addresses: Sequence[str]) -> None:
        show = f"address show dev {interface}"
        additions = [f"address add {address} dev {interface}" for address in addresses]
        state = self.ip(f"link set {interface} up", *additions, show)
        deadline = time.monotonic() + _SECONDS_TO_COME_UP
        while "state UP" not in state or "fe80::" not in state or "tentative" in state:
            if time.monotonic() > deadline:
                raise Unavailable(f"a virtual link of the {self.name} host did not come up")
            state = self.ip(show)
