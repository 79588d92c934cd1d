"""The steps of a trace.

Every TTL goes out in one burst. Where a reply cannot name its probe, or two probes cannot share a
flow at once, the burst shows how far and how slow the path is, and a walk, one probe at a time
with a short wait, measures what the burst could not.
"""

import functools
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

from .. import _native
from .._errors import OptionError
from .._keywords import Keyword
from .._net.resolver import look_up_names
from .._net.steps import Steps
from .._probing import calls
from .._probing.options import (
    MAX_SECONDS,
    CommonOptions,
    PayloadOptions,
    check_flag,
    check_integer,
    check_keywords,
    checked_options,
    only_family,
    source_address,
)
from .._probing.plan import NO_PORTS
from .._probing.plan_builder import collect
from .._results.outcome import Outcome
from .._results.path import Trace
from .._text import quoted
from .assembly import (
    HopReply,
    Subject,
    Width,
    assemble,
    distance_notes,
    furthest,
    on_path,
    path_ends,
    silent_before_ends,
)
from .path_mtu import MtuSearch
from .prober import Aim, Prober, RunProgress


class TraceOptions(CommonOptions, PayloadOptions, total=False):
    """The options of `trace`."""

    flows: Annotated[
        int, Keyword(1, "how many flows to follow, up to 32, to find a load balancer's branches")
    ]
    mtu: Annotated[bool, Keyword(False, "also find the path MTU")]
    reverse_dns: Annotated[bool, Keyword(False, "look up the names of the hops afterwards")]


TraceProtocol = Literal["icmp", "udp", "tcp"]
DEFAULTS = {"ttl": 30, "count": 3, "interval": 0.0, "flows": 1}
DEFAULT_PORTS = {"icmp": 0, "udp": 33434, "tcp": 80}
MAX_ROUNDS = 1000
_MAX_IN_A_BURST = 10  # repeats of one TTL and flow
_MIN_WAIT = 0.05
_RECHECKS, _REPEATS_A_RECHECK = 4, 3  # for each silent TTL just before the end of a path
_PROBES_A_STREAM = 3000
_LONGER_BRANCH = 2  # silent hops to walk past where another flow ended


def _checked_port(protocol: str, port: int | None, given: Mapping[str, Any]) -> int:
    if not isinstance(protocol, str) or protocol not in DEFAULT_PORTS:
        raise OptionError(f"protocol must be 'icmp', 'udp' or 'tcp', not {quoted(protocol)}")
    if protocol == "tcp" and (
        given.get("mtu") or given.get("size") is not None or given.get("dont_fragment")
    ):
        raise OptionError("a SYN has one size; trace by icmp or udp for mtu, size or dont_fragment")
    if port is None:
        return DEFAULT_PORTS[protocol]
    if protocol == "icmp":
        raise OptionError("ICMP has no ports; trace by udp or tcp, or leave out the port")
    return check_integer("port", port, 1, 65535)


class Tracer:
    """One trace, a round at a time. `result` may be asked for at any point."""

    def __init__(
        self, target: object, protocol: str, port: int | None, keywords: Mapping[str, Any]
    ) -> None:
        check_keywords("trace", keywords, TraceOptions)
        self._given = given = {**DEFAULTS, **keywords}
        self._port = _checked_port(protocol, port, given)
        self.options = options = checked_options(**given)
        check_integer("count", options["count"], 1, MAX_ROUNDS)
        given["flows"] = check_integer("flows", given["flows"], 1, _native.MAX_LANES)
        for flag in ("mtu", "reverse_dns"):
            check_flag(flag, given.get(flag, False))
        if options["size"] is not None and options["size"] < _native.STEADY_PAYLOAD:
            raise OptionError(
                f"a trace needs a size of {_native.STEADY_PAYLOAD} or more to tell its probes apart"
            )
        self._host = calls.lone_target(target, given, "trace", "trace each in turn")
        self._subject = Subject(self._host.text, "", protocol, self._port or None)
        self._flows = range(given["flows"])
        self._highest = self._limit = options["ttl"] or int(DEFAULTS["ttl"])
        self._prober: Prober | None = None
        self._failure = ""
        self._rounds: deque[list[HopReply]] = deque(maxlen=MAX_ROUNDS)
        self._scouted: list[HopReply] = []
        self._ends: dict[int, int] = {}
        self._rechecked: set[Aim] = set()
        self._slowest = 0.0
        self._width = Width()
        self._search: MtuSearch | None = None
        self._names: dict[str, str] = {}
        self._asked: set[str] = set()

    def start(self) -> Steps[bool]:
        """False if the name did not resolve, so that there are no rounds to make."""
        source = source_address(self.options)
        method = "syn" if self._subject.protocol == "tcp" else self._subject.protocol
        family = only_family(self.options, source)
        wanted = collect(method, [self._host], NO_PORTS, rounds=1, family=family)
        span = (yield from calls.planning(wanted, self.options["timeout"])).spans[0]
        if span.first is None:
            self._failure = f"The name did not resolve: {span.failure}."
            return False
        self._subject = self._subject._replace(address=str(span.first))
        self._prober = Prober(span, self._port, len(self._flows), source, self._given)
        self._prober.choose_method()
        if self._given.get("mtu"):
            self._search = MtuSearch(self._prober, self._highest)
            yield from self._search.descend()
        return True

    def _short_wait(self) -> float:
        return min(self.options["timeout"], max(_MIN_WAIT, 3 * self._slowest))

    def _burst(
        self, prober: Prober, flows: range, repeats: int, into: list[HopReply]
    ) -> Steps[None]:
        # Nearest first, and each flow once before any twice, since routers rate-limit their errors.
        ttls = range(1, self._limit + 1)
        aims = [Aim(ttl, flow) for ttl in ttls for _ in range(repeats) for flow in flows]
        sending_time = len(aims) / self.options["rate"] if self.options["rate"] else 0.0
        began, walk_at = time.monotonic(), math.inf
        # The target answers only one of the SYNs that share a flow.
        slack = prober.method == "syn"

        def has_no_more_to_show(progress: RunProgress) -> bool:
            nonlocal walk_at
            if progress.anonymous and walk_at == math.inf:
                self._slowest = max(self._slowest, time.monotonic() - began)
                # Until the burst's last replies are in, the walk would take them for its own.
                walk_at = time.monotonic() + sending_time + self._short_wait()
            ends = {flow: ttl for ttl, flow in reversed(progress.endings)}
            return time.monotonic() > walk_at or (
                len(ends) == len(flows)
                and all(ttl > ends[flow] - slack for ttl, flow in progress.waiting)
            )

        yield from prober.burst(aims, into, has_no_more_to_show)
        self._slowest = max([self._slowest, *(reply.rtt or 0.0 for reply in into)])

    def _step(
        self, prober: Prober, aims: list[Aim], repeats: int, into: list[HopReply]
    ) -> Steps[None]:
        for _ in range(repeats):
            yield from prober.one_each(aims, into, timeout=self._short_wait())

    def _walk(self, prober: Prober, repeats: int, surely: int, into: list[HopReply]) -> Steps[None]:
        """Fills in the TTLs that nothing in `into` has answered. Past `surely`, silence ends it."""
        for ttl in range(1, self._highest + 1):
            ends = path_ends(into)
            open_flows = [flow for flow in self._flows if ends.get(flow, ttl) >= ttl]
            heard = {reply.flow for reply in into if reply.ttl == ttl and reply.was_heard}
            if missing := [flow for flow in open_flows if flow not in heard]:
                into[:] = [r for r in into if r.ttl != ttl or r.flow not in missing]
                yield from self._step(prober, [Aim(ttl, flow) for flow in missing], repeats, into)
            if not open_flows or (ttl > surely and furthest(into) < ttl):
                return

    def _round_by_connects(self, prober: Prober, repeats: int, into: list[HopReply]) -> Steps[None]:
        if not self._scouted or not path_ends(self._scouted):
            self._scouted = []
            yield from self._burst(prober, range(1), 1, self._scouted)
        scouted = on_path(self._scouted)
        if not furthest(scouted):
            into += scouted
            return
        ending = next((reply for reply in scouted if reply.ends_path), None)
        surely = furthest(scouted) + (_LONGER_BRANCH if ending else 0)
        yield from self._walk(prober, repeats, surely, into)
        if ending and ending.outcome is Outcome.REJECTED and not path_ends(into):
            # Rejecting the burst used up the errors that this router allows itself.
            from_it = {r.ttl: r for r in scouted if r.responder == ending.responder}
            into[:] = [r for r in into if r.was_heard or r.ttl not in from_it]
            into += from_it.values()
            self._scouted = []

    def _measure_target_again(
        self, prober: Prober, repeats: int, into: list[HopReply]
    ) -> Steps[None]:
        """SYNs that meet at the target make it reset or ignore the later ones."""
        arrivals = {
            Aim(reply.ttl, reply.flow): reply
            for reply in reversed(on_path(into))
            if reply.outcome in (Outcome.ANSWERED, Outcome.CLOSED)
        }
        if not arrivals:
            return
        # By then this kernel's resets have cleared what the burst left half open.
        yield min(self.options["timeout"], 0.002 + 2 * self._slowest)
        again: list[HopReply] = []
        yield from self._step(prober, list(arrivals), repeats, again)
        ends = path_ends(again)
        into[:] = [reply for reply in into if Aim(reply.ttl, reply.flow) not in arrivals]
        into += [*again, *(reply for aim, reply in arrivals.items() if aim.flow not in ends)]

    def recheck_distance(self) -> Steps[None]:
        """If the probes that should have met the target were lost, it answers at a higher TTL and
        seems further away. So the silent TTLs before an end get more probes, once in a trace."""
        prober = self._prober
        if prober is None:
            return
        gap = [Aim(*each) for each in silent_before_ends(self._replies())]
        gap = [aim for aim in gap if aim not in self._rechecked]
        self._rechecked.update(gap)
        for ttl in sorted({aim.ttl for aim in gap}):
            aims = [aim for aim in gap if aim.ttl == ttl < self._ends.get(aim.flow, ttl + 1)]
            again: list[HopReply] = []
            for _ in range(_RECHECKS if aims else 0):
                yield from self._step(prober, aims, _REPEATS_A_RECHECK, again)
                if {reply.flow for reply in again if reply.was_heard} == {a.flow for a in aims}:
                    break
            # More silence from a hop that never answers is no news.
            heard = {reply.flow for reply in again if reply.was_heard}
            self._rounds[-1].extend(reply for reply in again if reply.flow in heard)
            self._ends |= path_ends(again)

    @property
    def can_overlap(self) -> bool:
        """Whether each reply names its probe, so that a round need not wait for the last."""
        prober = self._prober
        return bool(prober and self._rounds and prober.method != "tcp" and not prober.anonymous)

    def overlapping_rounds(self, most: int | None, on_round: Callable[[], object]) -> Steps[None]:
        """Rounds at an even pace, whatever is lost. It ends early if the path has to be found or
        named anew, and then `round` is due."""
        assert self._prober is not None
        ends = self._ends
        aims = [
            Aim(ttl, flow)
            for ttl in range(1, self._highest + 1)
            for flow in self._flows
            if ttl <= ends.get(flow, ttl)
        ]
        rounds = min(most or MAX_ROUNDS, max(10, _PROBES_A_STREAM // len(aims)))
        interval, rate = self.options["interval"], self.options["rate"]
        if interval:
            rate = max(min(len(aims) / interval, rate or math.inf), 1 / MAX_SECONDS)

        def keep(replies: list[HopReply]) -> bool:
            self._rounds.append(on_path(replies))
            on_round()
            has_moved = any(
                reply.was_heard and reply.ends_path != (reply.ttl == ends.get(reply.flow))
                for reply in replies
            )
            return not (has_moved or self._unnamed(replies))

        return self._prober.stream(aims, rounds, rate, keep)

    def round(self, repeats: int = 1) -> Steps[None]:
        prober, replies = self._prober, list[HopReply]()
        assert prober is not None
        self._rounds.append(replies)
        if prober.method == "tcp":
            yield from self._round_by_connects(prober, repeats, replies)
        else:
            yield from self._burst(prober, self._flows, repeats, replies)
            if prober.anonymous:
                yield from self._walk(
                    prober, repeats, furthest(replies) + _LONGER_BRANCH + 1, replies
                )
            if prober.method == "syn":
                yield from self._measure_target_again(prober, repeats, replies)
        # An end stays known through a round that lost its probe, until a router answers there.
        passed = {(r.flow, r.ttl) for r in replies if r.outcome is Outcome.EXPIRED}
        known = {flow: ttl for flow, ttl in self._ends.items() if (flow, ttl) not in passed}
        found = path_ends(replies)
        self._ends = ends = found | {f: min(ttl, found.get(f, ttl)) for f, ttl in known.items()}
        self._limit = max(ends.values()) if len(ends) == len(self._flows) else self._highest
        # What went past the end, or was cut short by it, is of no more use.
        replies[:] = on_path(replies)
        if search := self._search:
            self._search = None
            reached = self.result().reached
            self._width = yield from search.conclude(
                self._subject.address, reached, self._short_wait()
            )

    def _replies(self) -> list[HopReply]:
        return [reply for replies in self._rounds for reply in replies]

    def _unnamed(self, replies: Iterable[HopReply]) -> list[str]:
        if not self._given.get("reverse_dns"):
            return []
        return sorted({reply.responder for reply in replies if reply.responder} - self._asked)

    def name_hops(self) -> Steps[None]:
        """If asked for, looks up the names of new hops. No probe is in flight meanwhile."""
        if new := self._unnamed(self._replies()):
            self._asked.update(new)
            self._names |= yield functools.partial(look_up_names, new, self.options["timeout"])

    def result(self) -> Trace:
        replies = self._replies() or self._scouted
        found = assemble(self._subject, replies, self._width, self._names, distance_notes(replies))
        return (
            replace(found, outcome=Outcome.ERROR, reason=self._failure) if self._failure else found
        )

    def steps(self) -> Steps[Trace]:
        """The whole trace. With no interval, rounds share a burst."""
        left = self.options["count"] if (yield from self.start()) else 0
        while left:
            began = time.monotonic()
            repeats = 1 if self.options["interval"] else min(left, _MAX_IN_A_BURST)
            yield from self.round(repeats)
            left -= repeats
            if left:
                yield max(0.0, began + self.options["interval"] - time.monotonic())
        yield from self.recheck_distance()
        yield from self.name_hops()
        return self.result()
