"""Name lookups through the system resolver, with a bound on the wait.

`getaddrinfo` cannot be cancelled, so it runs on daemon threads that may be left behind.
"""

import enum
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from . import cancellation
from .addresses import Address
from .descriptors import spare_descriptors

_MAX_THREADS = 64


class Failure(enum.Enum):
    NO_SUCH_NAME = enum.auto()
    UNAVAILABLE = enum.auto()
    NO_ANSWER = enum.auto()
    LOCAL = enum.auto()


class Lookup(NamedTuple):
    addresses: tuple[Address, ...] = ()
    failure: Failure | None = None
    detail: str = ""
    name: str = ""
    """From a reverse lookup."""


def max_wait(timeout: float) -> float:
    """How long to wait for a peer that must itself ask another: a resolver or a proxy."""
    return max(2.0, 2 * timeout)


def _socket_host(socket_address: tuple[object, ...]) -> str:
    host = str(socket_address[0])
    has_zone = len(socket_address) == 4 and socket_address[3] and "%" not in host
    return f"{host}%{socket_address[3]}" if has_zone else host


def _look_up(name: str) -> Lookup:
    try:
        found = socket.getaddrinfo(name.encode(), None, type=socket.SOCK_STREAM)
    except socket.gaierror as error:
        # Some C libraries report a lack of descriptors as an unknown name.
        if spare_descriptors() < 2:
            return Lookup(failure=Failure.LOCAL, detail="too many open files")
        if error.errno in (socket.EAI_AGAIN, socket.EAI_FAIL):
            return Lookup(failure=Failure.UNAVAILABLE, detail="the resolver failed or is not there")
        if error.errno in (socket.EAI_NONAME, getattr(socket, "EAI_NODATA", None)):
            return Lookup(failure=Failure.NO_SUCH_NAME, detail="the resolver has no address for it")
        return Lookup(failure=Failure.LOCAL, detail=str(error.strerror))
    except PermissionError as error:
        return Lookup(failure=Failure.UNAVAILABLE, detail=str(error.strerror))
    except OSError as error:
        return Lookup(failure=Failure.LOCAL, detail=str(error.strerror))
    return Lookup(tuple(dict.fromkeys(Address.from_text(_socket_host(row[4])) for row in found)))


def look_up_doubtingly(name: str) -> Lookup:
    """glibc also says "no such name" when a passing fault kept it from reading its own settings."""
    lookup = _look_up(name)
    return _look_up(name) if lookup.failure is Failure.NO_SUCH_NAME else lookup


def _look_up_name(address: str) -> Lookup:
    try:
        where = Address.from_text(address).socket_address(0)
        return Lookup(name=socket.getnameinfo(where, socket.NI_NAMEREQD | socket.NI_NUMERICSERV)[0])
    except (OSError, UnicodeError):
        return Lookup(failure=Failure.NO_SUCH_NAME)


class Lookups:
    """Starts at once and goes on in the background."""

    def __init__(self, names: Iterable[str], ask: Callable[[str], Lookup] | None = None) -> None:
        self._ask = ask or _look_up
        self._waiting = deque(dict.fromkeys(names))
        self._found: dict[str, Lookup] = {}
        if not self._waiting:
            return
        self._changed = threading.Condition()
        self._last_progress = time.monotonic()
        most = max(1, min(_MAX_THREADS, len(self._waiting), spare_descriptors() // 4))
        for started in range(most):
            try:
                threading.Thread(target=self._work, name="rawprobe-lookup", daemon=True).start()
            except RuntimeError as error:
                if not started:
                    refused = Lookup(failure=Failure.LOCAL, detail=str(error))
                    self._found = dict.fromkeys(self._waiting, refused)
                break

    def _work(self) -> None:
        while True:
            try:
                name = self._waiting.popleft()
            except IndexError:
                return
            lookup = self._ask(name)
            with self._changed:
                self._found[name] = lookup
                self._last_progress = time.monotonic()
                self._changed.notify_all()

    def wait(self, names: Iterable[str], seconds: float) -> None:
        """Until these are done, or nothing at all has finished for `seconds`."""
        for name in names:
            with self._changed:
                while name not in self._found:
                    cancellation.check()
                    left = self._last_progress + seconds - time.monotonic()
                    if left <= 0:
                        return
                    # In slices, since a signal that another thread took does not wake this one.
                    self._changed.wait(min(left, 0.1))

    def abandon(self) -> None:
        self._waiting.clear()

    def __getitem__(self, name: str) -> Lookup:
        silent = Lookup(failure=Failure.NO_ANSWER, detail="the resolver did not answer in time")
        return self._found.get(name, silent)


def look_up(
    names: Iterable[str], timeout: float, ask: Callable[[str], Lookup] | None = None
) -> Lookups:
    wanted = list(names)
    lookups = Lookups(wanted, ask)
    try:
        lookups.wait(wanted, max_wait(timeout))
    finally:
        lookups.abandon()
    return lookups


def look_up_names(addresses: list[str], timeout: float) -> dict[str, str]:
    """Reverse DNS. An address with no name, or none in time, is left out."""
    found = look_up(addresses, timeout, _look_up_name)
    return {address: found[address].name for address in addresses if found[address].name}
