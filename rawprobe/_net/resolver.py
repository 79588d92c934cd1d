"""Name lookups through the system resolver, with a bound on the wait."""

import enum
import math
import socket
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from .addresses import Address
from .descriptors import spare_descriptors
from .latch import Latch, Until
from .lookup_pool import Task
from .steps import Steps, complete

RESOLVER_SOCKETS = ("/var/run/nscd/socket", "/run/systemd/resolve/io.systemd.Resolve")
"""By which the C library may have another program look names up."""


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

    def usable(self, family: int | None) -> list[Address]:
        """The addresses that can be probed, in the resolver's order."""
        return [each for each in self.addresses if family in (None, each.family) and each.value]

    def lack(self, family: int | None) -> str:
        """Why none is usable."""
        return self.detail or f"it has no {f'IPv{family}' if family else 'usable'} address"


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


_SILENT = Lookup(failure=Failure.NO_ANSWER, detail="the resolver did not answer in time")
_NOT_ASKED = Lookup(failure=Failure.LOCAL, detail="it was not looked up, as so many others hang")


class Request:
    """One lookup, which starts at once and goes on in the background."""

    def __init__(
        self,
        name: str,
        ask: Callable[[str], Lookup] | None = None,
        on_done: Callable[["Request"], object] | None = None,
    ) -> None:
        self.name = name
        self.done = Latch()
        self._ask, self._on_done = ask or _look_up, on_done
        self._found: Lookup | None = None
        self._is_cancelled = False
        self._task = Task(name, self._work, self._refuse)

    def _end(self, found: Lookup) -> None:
        self._found = found
        self.done.set()
        if self._on_done:
            self._on_done(self)

    def _work(self) -> None:
        self._end(self._ask(self.name))

    def _refuse(self, reason: str) -> None:
        self._end(Lookup(failure=Failure.LOCAL, detail=reason))

    @property
    def result(self) -> Lookup:
        """As it stands. The resolver is not blamed for a name that it was never asked."""
        return self._found or (_NOT_ASKED if self._task.started_at is None else _SILENT)

    def time_left(self, seconds: float) -> float:
        """How much longer to wait, if each lookup gets `seconds` from its own start."""
        if self.done.is_set or self._is_cancelled:
            return 0.0
        return self._task.last_progress + seconds - time.monotonic()

    def cancel(self) -> None:
        if self._task.started_at is None:
            self._task.cancel()
            self._is_cancelled = True


class Lookups:
    """Starts at once and goes on in the background."""

    def __init__(self, names: Iterable[str], ask: Callable[[str], Lookup] | None = None) -> None:
        self.requests = {name: Request(name, ask) for name in dict.fromkeys(names)}

    def waiting(self, names: Iterable[str], seconds: float, most: float = math.inf) -> Steps[None]:
        """Until each of these is done or has had `seconds`, but for no more than `most` in all."""
        end = time.monotonic() + most
        for name in names:
            request = self.requests[name]
            while (left := min(request.time_left(seconds), end - time.monotonic())) > 0:
                yield Until(request.done, left)

    def wait(self, names: Iterable[str], seconds: float) -> None:
        complete(self.waiting(names, seconds))

    def abandon(self) -> None:
        for request in self.requests.values():
            request.cancel()

    def __getitem__(self, name: str) -> Lookup:
        return request.result if (request := self.requests.get(name)) else _SILENT


def looking_up(
    names: Iterable[str], timeout: float, ask: Callable[[str], Lookup] | None = None
) -> Steps[Lookups]:
    lookups = Lookups(names, ask)
    try:
        yield from lookups.waiting(lookups.requests, max_wait(timeout))
    finally:
        lookups.abandon()
    return lookups


def look_up(
    names: Iterable[str], timeout: float, ask: Callable[[str], Lookup] | None = None
) -> Lookups:
    return complete(looking_up(names, timeout, ask))


def look_up_names(addresses: list[str], timeout: float) -> dict[str, str]:
    """Reverse DNS. An address with no name, or none in time, is left out."""
    found = look_up(addresses, timeout, _look_up_name)
    return {address: found[address].name for address in addresses if found[address].name}
