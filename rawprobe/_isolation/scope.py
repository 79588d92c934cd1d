"""Turns rules into exactly what will be probed: discovered, resolved, excepted and sampled."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from .. import _native
from .._errors import PolicyError
from .._intervals import Intervals
from .._probing.addresses import Address
from .._probing.names import Lookup
from .._probing.targets import Target
from .._text import quoted
from .context import Context
from .discovery import Discovered, discover
from .observation import Observation, Sign
from .rules import EVERY_METHOD, Entry, Methods, Policy, Rule
from .sampling import DEFAULT_SAMPLE, PROBED_IN_FULL, sample

ROUNDS = 2


class Cell(NamedTuple):
    """Addresses of one target that get the same probes, or a name as a proxy would be given it."""

    target: Target
    methods: Methods
    base: Address | None = None
    """Gives the family and zone of `values`."""
    values: Intervals = Intervals()
    lookup_failure: str = ""

    def addresses(self) -> Iterator[Address]:
        if self.base:
            yield from (self.base._replace(value=value) for value in self.values)

    def observation(self, sign: Sign, reason: str) -> Observation:
        return Observation(
            sign,
            reason,
            self.target.text,
            name=self.target.name,
            by_default=self.methods.are_defaults,
            is_sole_method=not (self.methods.tcp or self.methods.udp),
        )

    def tcp_endpoints(self) -> Iterator[Observation]:
        """Blank observations for what a proxy can be asked. A name goes to it unresolved."""
        if not self.methods.tcp or (self.base and (self.target.name or self.base.zone)):
            return
        blank = self.observation(Sign.FAILED, "")._replace(protocol="tcp")
        for address in self.addresses() if self.base else [None]:
            for port in self.methods.tcp:
                yield blank._replace(address=address, port=port)

    def holds(self, address: Address) -> bool:
        return _same_link(self.base, address) and address.value in self.values


class Scope:
    def __init__(self, rule: Rule, discovered: Discovered) -> None:
        self.rule = rule
        self.discovered = discovered
        self.cells: list[Cell] = []
        self.resolve: list[Target] = []
        self.coverage: list[dict[str, str | int]] = []
        self.excepted: dict[str, None] = {}
        self.notes: dict[str, None] = {}

    @property
    def entries(self) -> list[Entry]:
        return [*self.rule.entries, *self.discovered.entries]


class _Exclusion(NamedTuple):
    cell: Cell
    label: str


def _same_link(one: Address | None, other: Address | None) -> bool:
    return bool(one and other and one.family == other.family and one.zone == other.zone)


def _single(target: Target, methods: Methods, address: Address) -> Cell:
    return Cell(target, methods, address, Intervals.of([address.value]))


def _cells(entry: Entry, look_up: Callable[[str], Lookup]) -> list[Cell]:
    target, methods = entry.target, entry.methods
    if target.first:
        return [Cell(target, methods, target.first, Intervals([(target.first.value, target.last)]))]
    lookup = look_up(target.name)
    # A resolver that blocks a name often answers 0.0.0.0, which would probe this machine.
    addresses = [address for address in lookup.addresses if address.value]
    failure = lookup.detail or ("the resolver gave no real address" if lookup.addresses else "")
    named = Cell(target, methods, lookup_failure="" if addresses else failure)
    return [named, *(_single(target, methods, address) for address in addresses)]


def _same_name(one: Target, other: Target) -> bool:
    return bool(one.name) and one.name.rstrip(".") == other.name.rstrip(".")


def _without(cell: Cell, hole: Cell) -> list[Cell]:
    methods = cell.methods.without(hole.methods)
    if methods == cell.methods:
        return [cell]
    if cell.base is None and hole.base is None and _same_name(cell.target, hole.target):
        return [cell._replace(methods=methods)] if methods.size else []
    if not _same_link(cell.base, hole.base) or not (inside := cell.values & hole.values):
        return [cell]
    parts = [
        cell._replace(values=cell.values - inside),
        cell._replace(values=inside, methods=methods),
    ]
    return [part for part in parts if part.values and part.methods.size]


def _exclude(scope: Scope, cells: list[Cell], exclusions: list[_Exclusion]) -> list[Cell]:
    for hole, label in exclusions:
        kept = [part for cell in cells for part in _without(cell, hole)]
        if kept != cells:
            scope.excepted[label] = None
        cells = kept
    return cells


def _sampled(scope: Scope, cell: Cell, known_hosts: list[Address]) -> Cell:
    if cell.base is None or cell.target.size == 1:
        return cell
    wanted = scope.rule.sample or (DEFAULT_SAMPLE if cell.target.size > PROBED_IN_FULL else "all")
    if wanted != "all":
        known = [host.value for host in known_hosts if _same_link(cell.base, host)]
        cell = cell._replace(values=sample(cell.base.family, cell.values, wanted, known))
    covered: dict[str, str | int] = {
        "target": cell.target.text,
        "probed": cell.values.size,
        "total": cell.target.size,
    }
    if covered not in scope.coverage:
        scope.coverage.append(covered)
    return cell


def _fill(
    scope: Scope, exclusions: list[_Exclusion], context: Context, look_up: Callable[[str], Lookup]
) -> None:
    own = [
        _Exclusion(_single(Target.at(address), EVERY_METHOD, address), f"{address} (own address)")
        for address in sorted(context.own_addresses())
        if not address.is_loopback
    ]
    # Whole hosts go before sampling, so that they waste no samples. A host that is only partly
    # allowed is known to exist, so its other ports are always probed.
    whole = [each for each in exclusions if each.cell.methods == EVERY_METHOD]
    partial = [each for each in exclusions if each.cell.methods != EVERY_METHOD]
    known_hosts = [each.cell.base for each in partial if each.cell.base]
    known_hosts += [*context.gateways(), *(context.resolvers or ())]
    seen = set()
    for position, entry in enumerate(scope.entries):
        if (key := (entry.target._replace(text=""), entry.methods)) in seen:
            continue
        seen.add(key)
        if entry.target.note:
            scope.notes[f"{entry.target.note}."] = None
        is_named_outright = position < len(scope.rule.entries) and entry.target.size == 1
        holes = whole if is_named_outright and not scope.rule.profile else whole + own
        cells = _exclude(scope, _cells(entry, look_up), holes)
        scope.cells += _exclude(scope, [_sampled(scope, c, known_hosts) for c in cells], partial)
    for target in scope.rule.resolve:
        labels = [label for hole, label in whole if _same_name(target, hole.target)]
        scope.excepted.update(dict.fromkeys(labels))
        scope.resolve += [] if labels else [target]


def begin_scopes(policy: Policy, context: Context) -> list[Scope]:
    return [Scope(rule, discover(rule, context.network)) for rule in policy.rules]


def target_names(policy: Policy, scopes: list[Scope]) -> list[str]:
    entries = [entry for scope in scopes for entry in (*scope.entries, *scope.rule.excepted)]
    return [entry.target.name for entry in (*entries, *policy.excepted) if entry.target.name]


def fill_scopes(
    policy: Policy, scopes: list[Scope], context: Context, look_up: Callable[[str], Lookup]
) -> list[Scope]:
    """Returns those with something to report: a profile's rule may be excepted away."""

    def exclusions(entries: list[Entry], suffix: str = "") -> list[_Exclusion]:
        return [_Exclusion(c, e.text + suffix) for e in entries for c in _cells(e, look_up)]

    allowed = [entry for scope in scopes if scope.rule.kind == "allow" for entry in scope.entries]
    from_every_deny = exclusions(list(policy.excepted)) + exclusions(allowed, " (allowed)")
    probes, kept = 0, []
    for scope in scopes:
        shared = from_every_deny if scope.rule.kind == "deny" else []
        _fill(scope, exclusions(list(scope.rule.excepted)) + shared, context, look_up)
        probes += sum(cell.values.size * cell.methods.size * ROUNDS for cell in scope.cells)
        if probes > _native.MAX_PROBES:
            raise PolicyError(
                f"{scope.rule.place}: {quoted(scope.rule.name)} takes the check over its limit of"
                f" {_native.MAX_PROBES:,} probes; sample it or name fewer ports"
            )
        if scope.cells or scope.resolve or scope.rule.discover:
            kept.append(scope)
        elif not scope.rule.profile or (scope is scopes[-1] and not kept):
            raise PolicyError(
                f"{scope.rule.place}: nothing is left to probe without {', '.join(scope.excepted)}"
            )
    return kept
