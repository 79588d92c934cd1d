"""Turns rules into exactly what will be probed: discovered, resolved, excepted and sampled."""

from collections.abc import Iterable, Iterator

from ... import _native
from ..._errors import PolicyError
from ..._intervals import Intervals
from ..._net.addresses import Address
from ..._policy.port_sets import usual_port
from ..._policy.proxy_urls import Proxy
from ..._policy.rules import EVERY_METHOD, Entry, Methods, Policy, Rule
from ..._targets.syntax import Target
from ..._text import abridged, quoted
from ..context import Context
from .blocks import ROUNDS, LookUp, ProbeBlock, blocks_of, same_link, single
from .discovery import Discovered, discover
from .exclusions import Exclusion, Exclusions, subtract, takes_from
from .sampling import DEFAULT_SAMPLE, PROBED_IN_FULL, candidates, sample
from .wide_ports import WidePorts


class Scope:
    """Exactly what one rule probes here. The blocks of an `only` rule are its controls."""

    def __init__(self, rule: Rule, discovered: Discovered) -> None:
        self.rule = rule
        self.discovered = discovered
        self.blocks: list[ProbeBlock] = []
        self.shared: list[ProbeBlock] = []
        """Addresses and ports of denied names that are also allowed, and so are not in `blocks`.
        Only a filter that reads the name can refuse these."""
        self.resolve: list[Target] = []
        self.coverage: list[dict[str, str | int]] = []
        self.may_sample: dict[str, None] = {}
        """Allowed names, whose addresses join a sample of any range that they turn out to be in."""
        self.excepted: dict[str, None] = {}
        self.notes: dict[str, None] = {}

    @property
    def entries(self) -> list[Entry]:
        if self.rule.kind == "only":
            return [control for entry in self.rule.entries for control in _controls(entry)]
        return [*self.rule.entries, *self.discovered.entries]


def _union(holes: Iterable[Exclusion]) -> Intervals:
    return Intervals(ends for hole in holes for ends in hole.block.values.ranges)


class _Draft:
    """A block before sampling, which is slow, so that a policy over the limit is refused first.

    Whole hosts go before sampling, so that they waste no samples. Those that vary go after it, or
    a dry run, a baseline and a check would each draw a different sample.
    """

    def __init__(self, scope: Scope, block: ProbeBlock, holes: list[Exclusion]) -> None:
        whole = [hole for hole in holes if hole.is_whole]
        scope.excepted.update(dict.fromkeys(hole.label for hole in whole))
        self.scope = scope
        self._block = block._replace(values=block.values - _union(h for h in whole if not h.varies))
        self._varying = _union(hole for hole in whole if hole.varies)
        self._partial = [hole for hole in holes if not hole.is_whole]
        self.is_empty = not self._block.values - self._varying if block.base else bool(whole)
        size = block.target.size
        wanted = scope.rule.sample or (DEFAULT_SAMPLE if size > PROBED_IN_FULL else "all")
        self.sample_size = wanted if isinstance(wanted, int) and size > 1 else None

    def fewest_probes(self) -> int:
        block = self._block
        methods = block.methods.without(*(hole.block.methods for hole in self._partial))
        size = block.values.size
        if self.sample_size and block.base:
            size = min(self.sample_size, candidates(block.base.family, block.values).size)
        return max(0, size - self._varying.size) * methods.size * ROUNDS

    def blocks(self, known_hosts: list[Address]) -> list[ProbeBlock]:
        block, values = self._block, self._block.values
        if self.sample_size and block.base:
            # A host that is only partly allowed is known to exist, so its other ports are probed.
            hosts = [*(hole.block.base for hole in self._partial), *known_hosts]
            known = [host.value for host in hosts if host and same_link(block.base, host)]
            values = sample(block.base.family, values, self.sample_size, known)
        values -= self._varying
        if block.target.size > 1:
            self.scope.coverage.append(
                {"target": block.target.text, "probed": values.size, "total": block.target.size}
            )
        block = block._replace(values=values)
        taking = (hole.label for hole in self._partial if takes_from(hole, block))
        self.scope.excepted.update(dict.fromkeys(taking))
        return subtract(block, self._partial)


def _controls(entry: Entry) -> list[Entry]:
    """One port is enough to show that a listed host works. With none named, it may be either."""
    if entry.is_wildcard or entry.target.size > 1 or not entry.methods.tcp:
        return []
    ports = [443, 80] if entry.methods == EVERY_METHOD else [usual_port(entry.methods.tcp)]
    return [entry._replace(methods=Methods(tcp=Intervals.of(ports)))]


def _holes_in(block: ProbeBlock, groups: list[Exclusions]) -> list[Exclusion]:
    return [h for group in groups for h in group.touching(block) if not h.gives_way_to(block)]


def _shared(named: ProbeBlock, block: ProbeBlock, groups: list[Exclusions]) -> list[ProbeBlock]:
    """The part of a denied name's address that another entry permits."""
    holes = _holes_in(block, groups)
    excepted = [hole for hole in holes if not hole.is_permission] + _holes_in(named, groups)
    denied = block.methods.without(*(hole.block.methods for hole in excepted))
    shared = denied.without(denied.without(*(hole.block.methods for hole in holes)))
    return [block._replace(methods=shared)] if shared.size else []


def _drafts(
    scope: Scope, exclusions: list[Exclusions], own: Exclusions, look_up: LookUp, wide: WidePorts
) -> Iterator[_Draft]:
    seen, is_sampled = set(), False
    for position, entry in enumerate(scope.entries):
        if (key := (entry.target._replace(text=""), entry.methods)) in seen:
            continue
        seen.add(key)
        if entry.target.note:
            scope.notes[f"{entry.target.note}."] = None
        is_named_outright = position < len(scope.rule.entries) and entry.target.size == 1
        groups = exclusions if is_named_outright and not scope.rule.profile else [*exclusions, own]
        is_discovered = position >= len(scope.rule.entries)
        blocks = wide.widened(scope.rule, blocks_of(entry, look_up), is_discovered)
        # What is taken out of a name is taken out of its addresses.
        of_name = _holes_in(blocks[0], groups) if entry.target.name else []
        for block in blocks:
            holes = _holes_in(block, groups)
            if entry.target.name and block.base:
                scope.shared += _shared(blocks[0], block, groups)
                holes += [
                    Exclusion(block._replace(methods=hole.block.methods), hole.label, varies=True)
                    for hole in of_name
                ]
            draft = _Draft(scope, block, holes)
            if not draft.is_empty:
                is_sampled |= draft.sample_size is not None
                yield draft
    if is_sampled:
        scope.may_sample = dict.fromkeys(name for each in exclusions for name in each.partial_names)
    for target in scope.rule.resolve:
        named = ProbeBlock(target, EVERY_METHOD)
        labels = [hole.label for hole in _holes_in(named, exclusions) if hole.is_whole]
        scope.excepted.update(dict.fromkeys(labels))
        scope.resolve += [] if labels else [target]


def _refuse_too_many(probes: int, rule: Rule) -> None:
    if probes > _native.MAX_PROBES:
        raise PolicyError(
            f"{rule.place}: {quoted(rule.name)} takes the check over its limit of"
            f" {_native.MAX_PROBES:,} probes; sample it or name fewer ports"
        )


def denied_addresses(policy: Policy) -> set[Address]:
    """Those that are denied one by one, and not as part of a range."""
    targets = (entry.target for entry in policy.entries_of("deny"))
    return {target.first for target in targets if target.first and target.size == 1}


def begin_scopes(policy: Policy, context: Context) -> list[Scope]:
    return [Scope(rule, discover(rule, context.network)) for rule in policy.rules]


def names_to_look_up(policy: Policy, scopes: list[Scope], proxies: list[Proxy]) -> list[str]:
    entries = [entry for scope in scopes for entry in (*scope.entries, *scope.rule.excepted)]
    entries += policy.only or ()
    hosts = [*(entry.target for entry in (*entries, *policy.excepted)), *(p.host for p in proxies)]
    return list(
        dict.fromkeys(host.name for host in hosts if host and host.name and "*" not in host.name)
    )


def fill_scopes(
    policy: Policy, scopes: list[Scope], context: Context, look_up: LookUp, proxies: list[Proxy]
) -> list[Scope]:
    """Returns those with something to report: a profile's rule may be excepted away."""

    # A listed name that has such an address is no permission for it.
    named_outright = denied_addresses(policy)

    def holes(entries: Iterable[Entry]) -> Iterator[Exclusion]:
        for entry in entries:
            for block in blocks_of(entry, look_up):
                yield Exclusion(block, entry.text, varies=bool(entry.target.name))

    def permissions(scope: Scope) -> Iterator[Exclusion]:
        """What the rule excepts it does not allow, so that stays denied."""
        excepted = Exclusions(holes(scope.rule.excepted))
        for entry in scope.rule.entries if scope.rule.kind == "only" else scope.entries:
            blocks, varies = blocks_of(entry, look_up), bool(entry.target.name)
            of_name = excepted.touching(blocks[0]) if varies else []
            methods = entry.methods.without(*(hole.block.methods for hole in of_name))
            for block in blocks:
                for part in subtract(block._replace(methods=methods), excepted.touching(block)):
                    label, is_listed = f"{entry.text} (allowed)", scope.rule.kind == "only"
                    if not (is_listed and varies and part.base in named_outright):
                        yield Exclusion(part, label, varies, is_permission=True)

    allowed = [hole for s in scopes if s.rule.kind != "deny" for hole in permissions(s)]
    from_every_deny = Exclusions([*holes(policy.excepted), *allowed])
    own = Exclusions(
        Exclusion(single(Target.at(each), EVERY_METHOD, each), f"{each} (own address)", varies=True)
        for each in sorted(context.own_addresses())
        if not each.is_loopback
    )
    fewest, drafts, wide = 0, [], WidePorts(policy, proxies, look_up)
    for scope in scopes:
        shared = [from_every_deny] if scope.rule.kind == "deny" else []
        exclusions = [Exclusions(holes(scope.rule.excepted)), *shared]
        for draft in _drafts(scope, exclusions, own, look_up, wide):
            _refuse_too_many(fewest := fewest + draft.fewest_probes(), scope.rule)
            drafts.append(draft)
    probes, known_hosts = 0, [*context.gateways(), *(context.resolvers or ())]
    for draft in drafts:
        blocks = draft.blocks(known_hosts)
        probes += sum(block.values.size * block.methods.size * ROUNDS for block in blocks)
        _refuse_too_many(probes, draft.scope.rule)
        draft.scope.blocks += blocks
    kept = []
    for scope in scopes:
        scope.coverage = list({tuple(part.values()): part for part in scope.coverage}.values())
        rule = scope.rule
        if scope.blocks or scope.resolve or rule.discover or rule.sockets or rule.kind == "only":
            kept.append(scope)
        elif not scope.rule.profile or (scope is scopes[-1] and not kept):
            without = abridged(list(scope.excepted), 8)
            raise PolicyError(f"{scope.rule.place}: nothing is left to probe without {without}")
    return kept
