"""Keeps the addresses of a monitor's names up to date."""

import functools
import heapq
import itertools
import time
from collections import deque
from collections.abc import Iterator

from .._net.addresses import Address
from .._net.resolver import Failure, Lookup, Request, look_up_doubtingly
from .._targets.exclusions import Exclusions

_RETRY_AFTER = 5.0
_AT_A_TIME = 32  # so that thousands of names hold up no step


class Name:
    """A target that is a name. `failure` says why it has no address."""

    __slots__ = ("address", "delay", "failure", "name", "number", "request")

    def __init__(self, number: int, name: str, delay: float | None) -> None:
        self.number, self.name = number, name
        self.delay = delay
        """Of its first probe, from the first answer; None once that is scheduled."""
        self.address: Address | None = None
        self.failure = "it is being looked up"
        self.request: Request | None = None


class Names:
    def __init__(
        self, family: int | None, every: float | None, excluded: Exclusions | None
    ) -> None:
        self.by_number: dict[int, Name] = {}
        self._family, self._every, self._excluded = family, every, excluded or ()
        self._due: list[tuple[float, int, Name]] = []
        self._order = itertools.count()
        self._answered: deque[tuple[Name, Request]] = deque()

    def _ask_after(self, name: Name, seconds: float) -> None:
        heapq.heappush(self._due, (time.monotonic() + seconds, next(self._order), name))

    def add(self, name: Name, known: Lookup | None = None) -> None:
        self.by_number[name.number] = name
        if known is None:
            self._ask_after(name, 0)
        else:
            self._take(name, known)

    def remove(self, number: int) -> None:
        if (name := self.by_number.pop(number, None)) and name.request:
            name.request.cancel()

    def abandon(self) -> None:
        for name in self.by_number.values():
            if name.request:
                name.request.cancel()

    def _take(self, name: Name, lookup: Lookup) -> None:
        usable = [each for each in lookup.usable(self._family) if each not in self._excluded]
        if usable:
            # A name with several addresses keeps the one that its figures are about.
            name.address, name.failure = name.address if name.address in usable else usable[0], ""
        elif name.address is None or lookup.failure in (None, Failure.NO_SUCH_NAME):
            # But a resolver that is down says nothing about the target.
            is_excluded = bool(lookup.usable(self._family))
            name.address = None
            name.failure = "its address is excluded" if is_excluded else lookup.lack(self._family)
        if seconds := self._every if usable else min(self._every or _RETRY_AFTER, _RETRY_AFTER):
            self._ask_after(name, seconds)

    def _note(self, name: Name, request: Request) -> None:
        self._answered.append((name, request))

    @property
    def has_answers(self) -> bool:
        return bool(self._answered)

    @property
    def is_behind(self) -> bool:
        return self.has_answers or bool(self._due and self._due[0][0] <= time.monotonic())

    def ask(self) -> None:
        """Begins the lookups that are due."""
        for _ in range(_AT_A_TIME):
            if not self._due or self._due[0][0] > time.monotonic():
                return
            name = heapq.heappop(self._due)[2]
            if self.by_number.get(name.number) is name:
                on_done = functools.partial(self._note, name)
                name.request = Request(name.name, look_up_doubtingly, on_done)

    def answers(self) -> Iterator[Name]:
        """Those whose lookups have ended, with what was found."""
        for _ in range(min(_AT_A_TIME, len(self._answered))):
            name, request = self._answered.popleft()
            name.request = None
            if self.by_number.get(name.number) is name:
                self._take(name, request.result)
                yield name
