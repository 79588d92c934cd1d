"""A shortcut for the call that programs make by the thousand: one plain address, plain options.

It gives what the general way would, but checks each set of options only once, and builds no plan.
"""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

from .. import _native
from .._net.addresses import Address
from .._net.steps import Steps
from .._results.record_table import RecordTable
from .._results.results import Results
from .._results.spans import Span, Spans
from .engines import Setup
from .hub import Hub, Terms, can_share
from .options import call_options, pace_notes
from .plan import KINDS
from .shared_run import SharedRun

# Their checks depend on neither the target nor the state of the machine.
_PLAIN_OPTIONS = frozenset(
    ["timeout", "count", "interval", "retries", "rate", "ttl", "tos", "size", "dont_fragment"]
)


class _Checked(NamedTuple):
    terms: Terms
    kind: int
    rounds: int
    notes: tuple[str, ...]


@functools.lru_cache(maxsize=256, typed=True)
def _checked(protocol: str, usual_count: int, **given: Any) -> _Checked | None:
    options = call_options(protocol, {"count": usual_count, **given})
    if not can_share(protocol, rounds := options["count"], options):
        return None
    notes = pace_notes(1, options["interval"], options["rate"]) if rounds > 1 else ()
    return _Checked(Terms.of(protocol, options, Setup(payloads={})), KINDS[protocol], rounds, notes)


class _Records(RecordTable):
    """Its span is made when it is first read. A host's loss and round trips do not need it."""

    def __init__(self, table: _native.Table, target: str, checked: _Checked) -> None:
        self.table, self.notes = table, checked.notes
        self._target, self._protocol = target, checked.terms.protocol

    @functools.cached_property
    def spans(self) -> Spans:  # type: ignore[override]
        spans = Spans()
        spans.append(Span(self._target, self._protocol, Address.from_text(self._target)))
        return spans

    def __reduce__(self) -> tuple[Any, ...]:
        return RecordTable, (self.table, self.spans, self.counters, self.notes)


class LoneRun(SharedRun):
    __slots__ = ("_checked", "_table", "_target")
    _checked: _Checked
    _table: _native.Table
    _target: str

    def results(self) -> Results:
        """Once it is released."""
        records = _Records(self._table, self._target, self._checked)
        records.counters = self.counters
        return Results(records, range(self._checked.rounds))

    def steps(self) -> Steps[Results]:
        try:
            yield self
        finally:
            self.release()
        return self.results()


def start_lone(
    protocol: str, target: object, port: int, given: Mapping[str, Any], usual_count: int = 1
) -> LoneRun | None:
    """None if the call must go the general way. Whoever gets a run must release it."""
    if type(target) is not str or not _PLAIN_OPTIONS.issuperset(given):
        return None
    try:
        checked = _checked(protocol, usual_count, **given)
    except TypeError:  # a value that cannot be hashed, which the general way will name
        return None
    if checked is None:
        return None
    terms, kind, rounds, _ = checked
    if (table := _native.lone_table(target, kind, port, rounds)) is None:
        return None
    if (hub := Hub.join(terms) or Hub.open_now(terms)) is None:
        return None
    run = LoneRun(hub, terms, table, 1)
    run._checked, run._table, run._target = checked, table, target
    return run
