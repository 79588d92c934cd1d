"""All of a monitor but its way of waiting."""

import math
import time
from collections.abc import Callable, Generator, Iterator
from typing import Generic, NamedTuple, Protocol, TypeVar, Unpack

from .._errors import RawprobeError, TargetError
from .._keywords import shows_keywords
from .._net.addresses import with_port
from .._probing.options import check_integer, checked_seconds
from .._probing.plan import pack_address
from .._targets.endpoints import PortsFrom
from .._targets.syntax import Target, parse_targets
from .._targets.types import Endpoints
from .._text import plural, quoted
from .names import Name
from .options import MonitorOptions, checked_settings
from .run import MonitorRun, nanoseconds
from .status import STATES, MonitorEvent, SettledProbe, TargetName, TargetStatus

MAX_TARGETS = 1 << 20
# Its multiples, less their whole parts, stay evenly spread however many are taken.
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
_AT_A_TIME = 256  # targets, between turns of an event loop
_NOTABLE_SLIP = 2.0
_NOTABLE_SLIP_SHARE = 0.05


class _Flag(Protocol):
    def is_set(self) -> bool: ...
    def set(self) -> None: ...


_Event = TypeVar("_Event", bound=_Flag)


class _Entry(NamedTuple):
    """One host and port. A name's address is packed as none."""

    key: str
    address: bytes
    port: int
    name: str


def deadline(timeout: float | None) -> float:
    if timeout is None:
        return math.inf
    return time.monotonic() + checked_seconds("timeout", timeout, allow_zero=True)


class BaseMonitor(Generic[_Event]):
    _event_type: Callable[[], _Event]

    @shows_keywords(MonitorOptions)
    def __init__(
        self, targets: Endpoints = (), port: int | None = None, **options: Unpack[MonitorOptions]
    ) -> None:
        self._news = self._event_type()
        self._port = 0 if port is None else check_integer("port", port, 1, 65535)
        self._run = MonitorRun(checked_settings(options), self._announce)
        self._first_targets = targets
        self._numbers: dict[str, int] = {}
        self._keys: dict[int, str] = {}
        self._added = 0
        self._made_at = time.monotonic()
        self._has_begun = False
        self._failure: Exception | None = None

    def _announce(self) -> None:
        """Wakes whoever waits for an event."""
        if not self._news.is_set():
            self._news.set()

    def _check(self) -> None:
        self._run.check_process()
        if self._failure:
            raise RawprobeError(f"the monitor has stopped: {self._failure}") from self._failure

    def _hosts(self, target: Target) -> Iterator[tuple[str, bytes]]:
        if target.name:
            yield target.name, pack_address(None)
        for first, size in target.ranges():
            if self._run.family not in (None, first.family):
                raise TargetError(
                    f"{quoted(target.text)} is not IPv{self._run.family},"
                    " as the chosen family or source requires"
                )
            for value in range(first.value, first.value + size):
                address = first._replace(value=value)
                yield str(address), pack_address(address)

    def _entries(self, targets: object) -> Iterator[_Entry]:
        zone, room = self._run.options["interface"] or "", MAX_TARGETS
        ports_from = PortsFrom.for_call("tcp", [self._port] if self._port else [])
        for target in parse_targets(targets, zone, ports_from=ports_from):
            ports = target.ports or [self._port]
            if (room := room - target.size * len(ports)) < 0:
                raise _too_many(target.text)
            for host, address in self._hosts(target):
                for port in ports:
                    yield _Entry(
                        with_port(host, port) if port else host, address, port, target.name
                    )

    def _add(self, key: str, address: bytes, port: int, name: str) -> None:
        run = self._run
        delay = self._added * _GOLDEN_RATIO % 1 * run.options["interval"]
        self._numbers[key] = number = run.engine.add(address, port)
        self._keys[number] = key
        self._added += 1
        run.target_count += 1
        run.has_connects |= bool(port)
        if name:
            run.names.add(Name(number, name, delay))
        else:
            run.engine.schedule(number, nanoseconds(delay))

    def _adding(self, targets: object) -> Iterator[None]:
        """Checks them all before it adds any. Pauses now and then, for an event loop."""
        self._check()
        if self._run.is_closed:
            raise RawprobeError("the monitor is closed")
        # Side by side: as many tuples would set off a full collection, which holds the loop.
        addresses: dict[str, bytes] = {}
        ports: list[int] = []
        names: list[str] = []
        for count, entry in enumerate(self._entries(targets), 1):
            if entry.key not in self._numbers and entry.key not in addresses:
                addresses[entry.key] = entry.address
                ports.append(entry.port)
                names.append(entry.name)
            if len(self._numbers) + len(addresses) > MAX_TARGETS:
                raise _too_many(entry.key)
            if count % _AT_A_TIME == 0:
                yield
        if 0 in ports and not self._has_begun:
            self._run.require_icmp()
        for count, (key, port, name) in enumerate(zip(addresses, ports, names, strict=True), 1):
            with self._run.lock:
                if key not in self._numbers:
                    self._add(key, addresses[key], port, name)
            if count % _AT_A_TIME == 0:
                yield

    def _beginning(self) -> Generator[None, None, None]:
        if self._has_begun:
            raise RawprobeError("a monitor starts only once")
        try:
            yield from self._adding(self._first_targets)
        except BaseException:
            self._run.release()
            raise
        self._first_targets, self._has_begun = (), True

    def add(self, targets: Endpoints) -> None:
        """Begins to probe these, within one interval. One that is already here keeps its figures.

        If any is malformed, none is added.
        """
        for _ in self._adding(targets):
            pass

    def remove(self, targets: Endpoints) -> None:
        """Stops probing these, and forgets them. One that is not here is passed over."""
        self._check()
        for key in [entry.key for entry in self._entries(targets)]:
            with self._run.lock:
                if (number := self._numbers.pop(key, None)) is not None:
                    del self._keys[number]
                    self._run.names.remove(number)
                    self._run.engine.remove(number)
                    self._run.target_count -= 1

    def _key(self, target: object) -> str:
        if isinstance(target, str) and target in self._numbers:
            return target
        entries = self._entries(target)
        if (entry := next(entries, None)) is None or next(entries, None):
            raise TargetError(f"{quoted(target)} is not one target")
        return entry.key

    def _label(self, number: int, port: int) -> TargetName:
        key, name = self._keys[number], self._run.names.by_number.get(number)
        host = key.rpartition(":")[0].strip("[]") if port else key
        return TargetName(key, host, (name and name.failure) or "it had no address")

    def _status(self, key: str) -> TargetStatus | None:
        self._check()
        with self._run.lock:
            if (number := self._numbers.get(key)) is None:
                return None
            status = self._run.engine.status(number)
            return TargetStatus(self._label(number, status[1]), status)

    def statuses(self) -> Iterator[TargetStatus]:
        """Each target's, in the order added. Targets may come and go meanwhile."""
        return filter(None, map(self._status, self))

    @property
    def notes(self) -> tuple[str, ...]:
        """Why it cannot do quite what was asked, if that is so."""
        return self._run.pace_notes() or self._slip_notes()

    def _slip_notes(self) -> tuple[str, ...]:
        lost, elapsed = self._run.engine.lost_seconds(), time.monotonic() - self._made_at
        if lost < max(_NOTABLE_SLIP, _NOTABLE_SLIP_SHARE * elapsed):
            return ()
        return (
            f"its schedule has slipped by {lost:,.0f} s in {elapsed:,.0f} s, for want of CPU or"
            " descriptors, or because many addresses on its own links are dead",
        )

    def _may_wait(self, end: float) -> bool:
        self._check()
        if not self._has_begun:
            raise RawprobeError("the monitor has not started; use `with`")
        return not self._run.is_closed and time.monotonic() < end

    def _waiting_events(self) -> Iterator[MonitorEvent]:
        """No more than wait now, so that a reader who cannot keep up still meets its deadline."""
        for _ in range(self._run.engine.waiting_results()):
            if event := self._take_event():
                yield event

    def _take_event(self) -> MonitorEvent | None:
        self._check()
        with self._run.lock:
            if (taken := self._run.engine.take_result()) is None:
                return None
            result = SettledProbe._make(taken)
            label = self._label(result.number, result.port)
        return MonitorEvent(
            target=label.target,
            state=STATES[result.state],
            previous=STATES[result.previous_state],
            probe=result.probe(label),
        )

    def __getitem__(self, target: Endpoints) -> TargetStatus:
        if (status := self._status(self._key(target))) is None:
            raise KeyError(target)
        return status

    def __contains__(self, target: object) -> bool:
        try:
            return self._key(target) in self._numbers
        except TargetError:
            return False

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._numbers))

    def __len__(self) -> int:
        return len(self._numbers)

    def __repr__(self) -> str:
        state = "closed" if self._run.is_closed else "running" if self._has_begun else "not started"
        return f"<Monitor of {plural(len(self), 'target')}, {state}>"


def _too_many(target: str) -> TargetError:
    return TargetError(
        f"{quoted(target)} takes the monitor over its limit of {MAX_TARGETS:,} targets"
    )
