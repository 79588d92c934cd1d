"""The blocking driver. It uses no asyncio, whose wake-ups some seccomp sandboxes hang."""

import os
import time
from array import array
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from .. import _native
from .._errors import PrivilegeError, RawprobeError
from .._intervals import Intervals
from .addresses import Address
from .descriptors import spare_descriptors
from .ledger import Ledger
from .netlink import read_network
from .options import Options
from .payloads import default_payloads
from .plan import Plan, pack_address
from .reasons import ICMP_FIXES

if TYPE_CHECKING:
    from .results import Results

OnResults = Callable[["Results"], object]

_SLICE = 20_000_000  # nanoseconds between signal checks and between batches of results
_MOST_CONNECTS = 8192
_ECHO_SIZE = 56
RECEIVE_BUFFER = 4 << 20


def _on_link_ranges(plan: Plan) -> bytes:
    if sum(span.size for span in plan.spans) <= _native.MAX_UNRESOLVED:
        return b""
    try:
        network = read_network()
    except OSError:
        return b""
    packed = b""
    for family in (4, 6):
        probed = Intervals(
            (span.first.value, span.first.value + span.size - 1)
            for span in plan.spans
            if span.first and span.first.family == family
        )
        for ends in network.on_link(family).ranges:
            if Intervals([ends]) & probed:
                packed += b"".join(pack_address(Address(family, end)) for end in ends)
    return packed


class Run:
    """One plan on one engine. `results` is complete once `wait` has returned or raised."""

    def __init__(
        self,
        plan: Plan,
        options: Options,
        *,
        source: Address | None = None,
        payloads: Mapping[int, bytes] | None = None,
        on_results: OnResults | None = None,
        hurry: bool = False,
        notes: tuple[str, ...] = (),
    ) -> None:
        self.ledger = Ledger(plan.new_table(), plan.spans, {}, notes)
        self._on_results = on_results
        on_link = _on_link_ranges(plan)
        spare = spare_descriptors()
        self._began = time.monotonic()
        try:
            self._engine = _native.Engine(
                self.ledger.table,
                timeout=round(options.timeout * 1e9),
                interval=round(options.interval * 1e9),
                hurry=hurry,
                rate=options.rate or 0.0,
                retries=options.retries,
                # The rest of the program keeps some descriptors, if there are any to keep.
                window=max(1, min(_MOST_CONNECTS, spare - min(128, spare // 8))),
                lanes=max(1, min(_native.MAX_LANES, spare // 16)),
                echo_size=_ECHO_SIZE if options.size is None else options.size,
                payloads=tuple((default_payloads() if payloads is None else payloads).items()),
                on_link=on_link,
                source=pack_address(source),
                interface=os.fsencode(options.interface or ""),
                ttl=-1 if options.ttl is None else options.ttl,
                tos=-1 if options.tos is None else options.tos,
                dont_fragment=options.dont_fragment,
                receive_buffer=RECEIVE_BUFFER,
                keeps_log=on_results is not None,
            )
        except OSError as error:
            raise RawprobeError(
                f"the probe engine could not start: {error.strerror}; it needs epoll and a few"
                " free descriptors (see `ulimit -n`)"
            ) from error

    def _view(self, indices: "range | array[int]") -> "Results":
        from .results import Results

        return Results(self.ledger, indices)

    @property
    def results(self) -> "Results":
        return self._view(range(len(self.ledger.table)))

    def require_icmp_socket(self) -> None:
        if self._engine.lacks_icmp_socket():
            self.close()
            raise PrivilegeError(f"no ICMP socket can be opened; {ICMP_FIXES}")

    def close(self) -> None:
        """Ends the run early. Safe from a callback, from another thread, and twice."""
        self._engine.close()

    def _advance(self) -> bool:
        try:
            return self._engine.run(_SLICE)
        except OSError as error:
            raise RawprobeError(f"the probe engine could not wait: {error.strerror}") from error

    def _publish(self) -> None:
        self.ledger.counters = dict(
            self._engine.counters(),
            socket_type="+".join(self._engine.socket_types()) or None,
            seconds=time.monotonic() - self._began,
        )
        if self._on_results is not None and (settled := self._engine.take_settled()):
            self._on_results(self._view(array("I", settled)))

    def finish(self) -> None:
        try:
            while not self._advance():
                if self._on_results is not None:
                    self._publish()
        except KeyboardInterrupt:
            self.close()
            self._publish()
            raise
        finally:
            self.close()
        self._publish()

    def wait(self) -> "Results":
        self.finish()
        return self.results
