"""The witness as `verify` sees it."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..._intervals import Intervals
from ..._net import cancellation
from ..._net.addresses import Address
from ..._policy.port_sets import ALL_PORTS
from ..launcher.agent import Agent
from ..messages import AS_WITNESS, Message
from ..options import Setup
from ..tokens import new_mark, new_token
from ..witnesses import Witnesses

_FIRST_LOOK = 0.002


class Arrival(NamedTuple):
    route: int
    protocol: int
    port: int
    source: Address


class Heard(NamedTuple):
    """At one address, between two looks."""

    syns: Intervals
    marked: Intervals
    datagrams: Intervals
    sources: list[Address]
    arrivals: list[Arrival]
    drops: int
    """Since the witness started."""


class Sighting(NamedTuple):
    """At an address other than the witness's own."""

    route: int | None
    protocol: int
    port: int
    source: Address
    address: Address
    name: str
    """The one that was given this address, if any."""


def _sighting(row: Any) -> Sighting:
    route, protocol, port, source, address, name = row
    source, address = map(Address.from_text, (source, address))
    return Sighting(
        None if route is None else int(route), int(protocol), int(port), source, address, str(name)
    )


def _ports(ranges: Any) -> Intervals:
    return Intervals((int(first), int(last)) for first, last in ranges) & ALL_PORTS


def _heard(members: Any) -> Heard:
    return Heard(
        syns=_ports(members["syns"]),
        marked=_ports(members["marked"]),
        datagrams=_ports(members["datagrams"]),
        sources=[Address.from_text(text) for text in members["sources"]],
        arrivals=[
            Arrival(int(route), int(protocol), int(port) & 0xFFFF, Address.from_text(source))
            for route, protocol, port, source in members["arrivals"]
        ],
        drops=int(members["drops"]),
    )


def looks(seconds: float) -> Iterator[None]:
    """Yields at once, then ever less often, and last when the time is up."""
    deadline, pause = time.monotonic() + seconds, _FIRST_LOOK
    yield
    while (left := deadline - time.monotonic()) > 0:
        cancellation.sleep(min(pause, left))
        pause *= 2
        yield


class Witness:
    def __init__(self, setup: Setup, witnesses: Witnesses) -> None:
        self.addresses, self.zone, self.place = witnesses
        self._is_remote = bool(setup.witness_via)
        self.agent = Agent(
            "The witness",
            setup.witness_via,
            AS_WITNESS,
            "--witness-copy",
            setup.witness_copy,
            setup.launch_timeout,
        )
        self.problem = self.zone_problem = ""
        self.said: Message = {}
        """As it began to listen."""
        self.namespace: object = None
        self.drops = 0
        self.sightings: list[Sighting] = []
        """Those of the last `take`."""
        self.is_idle = True
        """False while it owes an answer."""

    def connect(self, **needs: object) -> None:
        """`needs` are those of its place."""
        self.agent.connect()
        job = {"addresses": list(map(str, self.addresses)), "zone": self.zone, "place": self.place}
        self.agent.send(**job, is_remote=self._is_remote, **needs)
        self.said = said = self.agent.receive("listening")
        self.namespace = said.get("namespace")
        self.problem = str(said.get("problem", ""))
        self.zone_problem = str(said.get("zone_problem", ""))

    def _ask(self, expected: str, **order: object) -> Message:
        self.is_idle = False
        self.agent.send(**order)
        message = self.agent.receive(expected)
        self.is_idle = True
        return message

    def call(self, name: str, *arguments: object) -> Any:
        """Only for a witness on this machine, whose word needs no checking."""
        return self._ask("done", **{"call": name, "with": arguments})["result"]

    def take(self, token: str, mark: int) -> dict[Address, Heard]:
        """What was heard since the last call. From now on it listens for this token and mark."""
        message = self._ask("heard", token=token, mark=mark)
        try:
            taken = dict(zip(self.addresses, map(_heard, message["heard"]), strict=True))
            self.sightings = list(map(_sighting, message["sightings"]))
        except (LookupError, TypeError, ValueError, OSError, AttributeError, OverflowError):
            raise self.agent.forged() from None
        self.drops = sum(each.drops for each in taken.values())
        return taken

    def require_running(self) -> None:
        """Raises with its last words, if it listened and has ended. What it has heard is lost."""
        if self.said and self.is_idle:
            self.take(new_token(), new_mark())
