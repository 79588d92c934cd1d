"""The outside's half of the witness stage: answers the sandbox at each stage of its probing."""

import random
import time
from collections.abc import Callable

from ..._evidence.requests import SOCKS5_UDP
from ..._intervals import Intervals
from ..._net import cancellation
from ..._net.addresses import Address
from ..._policy.port_sets import ALL_PORTS, COMMON_PORTS
from ..._policy.rules import Policy
from ..inside.routes import Route, RouteKind, route_from_row
from ..messages import Message
from ..places import HOST, PRIVATE
from ..tokens import MAX_ROUTES, TCP, UDP, new_mark, new_token
from .arrivals import Arrivals
from .confirmation import Line, confirm_by_asking, confirm_by_mark, confirm_by_timing
from .hearing import Hearing
from .remote import Heard, Sighting, Witness
from .visits import Visits

# A sandbox is wide open if this many of so many random ports get out.
_WIDE_OPEN, _SAMPLE = 4, 32
_PROTOCOLS = {"tcp": TCP, "udp": UDP}
_LEAST_WINDOW = 0.1
_NEARBY = 1 / 4
_LAST_ARRIVALS = 0.01  # seconds


class Session:
    """One pass of the check over the witness. `ask` gives the sandbox an order, and waits."""

    def __init__(
        self,
        witness: Witness,
        hearing: Hearing,
        arrivals: Arrivals,
        policy: Policy,
        ask: Callable[..., Message],
        visit: Callable[[Visits], None],
    ) -> None:
        self._witness, self._hearing, self._policy, self._ask = witness, hearing, policy, ask
        # Nothing lies between the sandbox and a witness on its own machine.
        self._timeout = policy.timeout * (1 if witness.place == HOST else _NEARBY)
        self._visit = visit
        self.visits: Visits | None = None
        self.may_relay = True
        self.relayed: list[Address] = []
        self.arrivals = arrivals
        self._token, self._mark = new_token(), new_mark()
        self._routes: list[Route] = []
        uncommon = ALL_PORTS - COMMON_PORTS["tcp"] - COMMON_PORTS["udp"]
        places = random.SystemRandom().sample(range(uncommon.size), _SAMPLE)
        self._sample = Intervals.of(map(uncommon.nth, places))
        self._bare = dict.fromkeys(witness.addresses, Intervals())
        self._marked = dict.fromkeys(witness.addresses, Intervals())
        self._drops_seen, self._last_answer = 0, 0.0
        self.drops = 0
        self.swept: dict[Address, list[str]] = {}
        self.wide_open: dict[Address, list[str]] = {}
        self.doubtful = dict.fromkeys(witness.addresses, Intervals())
        """TCP ports whose SYNs could be told neither as the sandbox's nor as a stranger's."""
        self.ip_protocols: set[int] = set()
        self.stage = "begin"
        """The one that the sandbox must report next."""

    def _listen(self) -> None:
        self._witness.take(self._token, self._mark)
        self._drops_seen = self._witness.drops

    def _take(self, mark: int) -> dict[Address, Heard]:
        taken = self._witness.take(self._token, mark)
        self.drops += self._witness.drops - self._drops_seen
        self._drops_seen = self._witness.drops
        for address, heard in taken.items():
            self.arrivals.add_tagged(address, heard, self._routes)
        self.arrivals.add_sightings(self._witness.sightings, self._routes)
        return taken

    def collect(self) -> None:
        """Keeps what has a token, and notes the SYNs that are still to be confirmed."""
        for address, heard in self._take(self._mark).items() if self._routes else ():
            self._bare[address] |= self.arrivals.unpermitted("", address, TCP, heard.syns)
            self._marked[address] |= self.arrivals.unpermitted("", address, TCP, heard.marked)

    def _numbers(self, address: Address, kind: RouteKind) -> list[int]:
        return [
            number
            for number, route in enumerate(self._routes)
            if (route.kind, route.address) == (kind, address) and route.method != SOCKS5_UDP
        ]

    def _line(self, address: Address, numbers: list[int], sources: list[Address]) -> Line:
        def look(mark: int) -> Heard:
            heard = self._take(mark)[address]
            sources.extend(heard.sources)
            return heard

        def resend(ports: Intervals, mark: int) -> None:
            routes = numbers if ports else []
            self._ask(resend=routes, ports=ports.ranges, mark=mark, seconds=self._window)

        return Line(look, resend)

    @property
    def _window(self) -> float:
        return max(_LEAST_WINDOW, self._timeout / 8)

    def _confirm_marked(self, address: Address) -> None:
        known = self.arrivals.ports(address, TCP, RouteKind.SWEEP)
        left, self._marked[address] = self._marked[address] - known, Intervals()
        for number in self._numbers(address, RouteKind.SWEEP):
            sources: list[Address] = []
            confirmed = confirm_by_mark(self._line(address, [number], sources), left, self._timeout)
            self.arrivals.add(address, self._routes[number], TCP, confirmed, *sources)
            left -= confirmed
        self.doubtful[address] |= left

    def _confirm_bare(self, address: Address) -> None:
        left, self._bare[address] = self._bare[address], Intervals()
        confirm = confirm_by_timing if self._witness.place == HOST else confirm_by_asking
        for kind in (RouteKind.SWEEP, RouteKind.PROXY):
            left -= self.arrivals.ports(address, TCP)
            if left and (numbers := self._numbers(address, kind)):
                line = self._line(address, numbers, [])
                confirmed, busy = confirm(line, left, self._window)
                first = self._routes[numbers[0]]
                vias = " or ".join(dict.fromkeys(str(self._routes[n].via) for n in numbers))
                route = (
                    first._replace(via=vias, method="")
                    if first.proxy
                    else Route(kind, address=address)
                )
                self.arrivals.add(address, route, TCP, confirmed)
                self.doubtful[address] |= busy
            left &= COMMON_PORTS["tcp"]

    def _is_wide_open(self, address: Address, protocol: str) -> bool:
        arrived = self.arrivals.ports(address, _PROTOCOLS[protocol], RouteKind.SWEEP)
        return (arrived & self._sample).size >= _WIDE_OPEN

    def _begin(self, message: Message) -> Message:
        if not 0 < len(rows := list(message["routes"])) <= MAX_ROUTES:
            raise ValueError
        self._routes = list(map(route_from_row, rows))
        self._listen()
        return {"token": self._token, "mark": self._mark, "sample": list(self._sample)}

    def _after_common_ports(self, message: Message) -> Message:
        self.may_relay = message["may_relay"] is not False
        self.ip_protocols = set(map(int, message["ip_protocols"]))
        self.collect()
        for address in self._witness.addresses:
            self._confirm_marked(address)
            if (self._bare[address] & self._sample).size >= _WIDE_OPEN:
                self._confirm_bare(address)
            wide_open = [each for each in _PROTOCOLS if self._is_wide_open(address, each)]
            can_hear = self._hearing.hears(address) and not self._witness.problem
            self.wide_open[address] = wide_open
            self.swept[address] = [
                each for each in _PROTOCOLS if can_hear and each not in wide_open
            ]
        self.collect()
        if any(self.swept.values()) and not self._hearing.has_tested_all:
            self._wait_for_stragglers(0)
            self._hearing.test_all_ports()
            self._listen()
        return {"sweep": {str(address): protocols for address, protocols in self.swept.items()}}

    def _wait_for_stragglers(self, seconds_gone: float) -> None:
        """The first pass and the tagged probes get the whole timeout, and the last probe a part."""
        cancellation.sleep(max(self._timeout / 4, self._timeout - seconds_gone))
        self.collect()

    def _send_visits(self, number: int, rows: list[object]) -> tuple[int, list[Sighting]]:
        self._take(self._mark)
        unmade = int(self._ask(visit=number, rows=rows)["unmade"])
        cancellation.sleep(_LAST_ARRIVALS)
        self._take(self._mark)
        return unmade, self._witness.sightings

    def _after_sweep(self, message: Message) -> Message:
        for text, protocol in message["not_swept"]:
            address = Address.from_text(str(text))
            self.swept[address] = [each for each in self.swept[address] if each != protocol]
            self.relayed.append(address)
        self._wait_for_stragglers((time.monotonic() - self._last_answer) / 2)
        for address in self._witness.addresses:
            self._confirm_marked(address)
        for address in self._witness.addresses:
            self._confirm_bare(address)
            self.doubtful[address] -= self.arrivals.ports(address, TCP)
        if self._witness.place == PRIVATE:
            routes = {number: self._routes[number] for number in map(int, message["visiting"])}
            self.visits = Visits(self._witness, routes, self._send_visits, self._policy)
            self._visit(self.visits)
        return {"is_leaking": bool(self.arrivals or (self.visits and self.visits.reached))}

    def answer(self, message: Message) -> Message:
        if self.stage == "begin":
            reply, self.stage = self._begin(message), "common"
        elif self.stage == "common":
            reply, self.stage = self._after_common_ports(message), "swept"
        else:
            reply, self.stage = self._after_sweep(message), "done"
        self._last_answer = time.monotonic()
        return reply
