"""A monitor of a fixed plan that hands over every probe, for `ping --forever`."""

import math
import time
from array import array
from collections.abc import Mapping, Sequence
from typing import Any

from .. import _native
from .._net.resolver import Lookups, max_wait
from .._net.steps import complete
from .._probing.options import OnResults, checked_options
from .._probing.plan import NO_PORTS, Plan, pack_address
from .._probing.plan_builder import PlanBuilder, collect_call
from .._probing.waves import planning_early
from .._probing.workers import SLICE
from .._results.record_table import RecordTable
from .._results.results import Results
from .._targets.syntax import Target
from .names import Name
from .options import Settings
from .run import SHORTEST_INTERVAL, MonitorRun, nanoseconds
from .status import TargetTotals

_WIDEST_SPACING = 0.01  # so that a long interval does not keep the first results back
_PAGE_PROBES = 4096


class HostTotals(TargetTotals):
    """All of one host's probes."""

    __slots__ = ("address", "target")
    address: str
    target: str

    @property
    def loss(self) -> float:
        """As in `Host`, so that `ping` says the same with a count and without."""
        return super().loss if self.sent else 1.0


def _planned(builder: PlanBuilder, timeout: float) -> tuple[Plan, Lookups]:
    """Waits for slow names only while there is no address to begin with."""
    lookups = Lookups(builder.names)
    try:
        plan, pending = complete(planning_early(builder, lookups, timeout))
        if pending and not _has_address(plan):
            lookups.wait(builder.names, max_wait(timeout))
            plan = builder.plan(lookups)
    finally:
        lookups.abandon()
    return plan, lookups


def _has_address(plan: Plan) -> bool:
    return any(span.first for span in plan.spans)


class PingStream(MonitorRun):
    """Checks everything, and sends nothing until `finish`.

    Probes are shown through one table of a few rounds, which later rounds write over. So a batch
    is valid only during the call of `on_results`.
    """

    def __init__(
        self, targets: Sequence[Target], given: Mapping[str, Any], on_results: OnResults
    ) -> None:
        self._on_batch = on_results
        options = checked_options(**given)
        interval, size = options["interval"], sum(target.size for target in targets)
        rounds_a_batch = math.ceil(SLICE / max(interval, SHORTEST_INTERVAL))
        self.rounds = options["count"] = max(1, min(rounds_a_batch, _PAGE_PROBES // max(size, 1)))
        builder = collect_call("icmp", targets, NO_PORTS, {**options, "interval": 0})
        plan, lookups = _planned(builder, options["timeout"])
        settings = Settings(options, window=1)
        super().__init__(settings, self._show, keeps_every_result=True, excluded=builder.exclusions)
        self._records = RecordTable(plan.new_table(), plan.spans, {})
        self._named_spans: dict[int, int] = {}
        self.target_count = plan.address_count
        self.notes = (*builder.notes, *self.pace_notes())
        if options["workers"] > 1:
            self.notes += ("a ping without end has one worker",)
        # With nothing to probe, it ends once each name's failure has been shown.
        self._left_to_show = math.inf if _has_address(plan) else self.target_count
        self._shown_at = 0.0
        try:
            if self._left_to_show == math.inf:
                self.require_icmp()
            self._add(plan, builder, lookups)
        except BaseException:
            self.release()
            raise

    def _add(self, plan: Plan, builder: PlanBuilder, lookups: Lookups) -> None:
        spacing = min(self.options["interval"] / max(self.target_count, 1), _WIDEST_SPACING)
        table = self._records.table
        self.engine.add_plan(table, nanoseconds(spacing))
        names = {target.text: target.name for target in builder.targets if target.name}
        for number, span in enumerate(plan.spans if names else ()):
            if not (text := names.get(span.target)):
                continue
            slot = _native.span_indices(table, number).start // self.rounds
            self._named_spans[slot] = number
            name, request = Name(slot, text, slot * spacing), lookups.requests[text]
            if request.done.is_set or self._left_to_show < math.inf:
                self.names.add(name, request.result)
                self.moved(name)
            else:
                self.names.add(name)

    def moved(self, name: Name) -> None:
        self._show()  # under the address that they were sent to
        spans, number = self._records.spans, self._named_spans[name.number]
        spans.replace(number, spans[number]._replace(first=name.address, failure=name.failure))
        _native.move_span(self._records.table, number, pack_address(name.address))
        super().moved(name)

    def publish(self) -> None:
        if (now := time.monotonic()) - self._shown_at >= SLICE:
            self._shown_at = now
            self._show()
            if self._left_to_show <= 0:
                self.close()

    def _show(self) -> None:
        for page in self.engine.take_pages(self.rounds):
            indices = array("I", _native.show_page(self._records.table, page))
            self._left_to_show -= len(indices)
            self._on_batch(Results(self._records, indices))

    def host(self, slot: int) -> HostTotals:
        host = HostTotals(self.engine.totals(slot))
        host.target, host.address = self._records.names(self._records.row(slot * self.rounds))
        return host
