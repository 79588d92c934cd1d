"""What the policies that select a pod let it reach, and what they say it must not, as SPECs.

Where a manifest leaves something open, fewer deny targets are derived, so that a cluster which
enforces its policies is not called leaky. A note says so each time.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from ...._errors import TargetError
from ...._intervals import Intervals
from ...._targets.ports import format_ports
from ...._text import abridged
from ...allow_list import WIDEST_PROBED
from ...rules import DEFAULT_METHODS, EVERY_METHOD, Methods
from ...specs import parse_spec
from .addresses import EVERYWHERE, LINK_LOCAL, addresses_in, blocks_in, target_of, union
from .cluster import Cluster
from .destinations import Destination, without
from .policies import EgressPolicy, EgressRule
from .selectors import Pod, describe

_USUAL = Methods(tcp=DEFAULT_METHODS.tcp, udp=DEFAULT_METHODS.udp)


def _worth_probing(methods: Methods) -> Methods:
    """The usual ports among them, and the first of each range. Policies leave ping undefined."""

    def chosen(ports: Intervals, usual: Intervals) -> Intervals:
        firsts = [] if ports == EVERY_METHOD.tcp else [first for first, _ in ports.ranges]
        return (ports & usual) | Intervals.of(firsts)

    return Methods(tcp=chosen(methods.tcp, _USUAL.tcp), udp=chosen(methods.udp, _USUAL.udp))


def _widest(rule: EgressRule) -> Methods:
    """A named port may have any number."""
    named = {protocol for protocol, _ in rule.named_ports}
    return rule.methods._replace(
        tcp=EVERY_METHOD.tcp if "tcp" in named else rule.methods.tcp,
        udp=EVERY_METHOD.udp if "udp" in named else rule.methods.udp,
    )


class _Side:
    """What the allow rules, or the deny rules, add up to."""

    def __init__(self) -> None:
        self.blocks: list[Destination] = []
        self.exceptions: list[Destination] = []
        self.pods: list[Destination] = []
        self.names: list[tuple[str, Methods]] = []
        self.maybe: list[Destination] = []
        """Addresses among which the unresolved destinations may be."""


class Egress:
    """Of one pod, under the `policies` that select it. Read `notes` last."""

    def __init__(self, cluster: Cluster, policies: Sequence[EgressPolicy]) -> None:
        self._cluster = cluster
        self._notes = dict.fromkeys(cluster.notes)
        self._allowed, self._denied = _Side(), _Side()
        self.is_restricted = any(policy.isolates or policy.denies for policy in policies)
        if not any(policy.isolates for policy in policies):
            self._allowed.blocks.append(Destination(EVERYWHERE, EVERY_METHOD))
        for policy in policies:
            for rule in policy.allows:
                self._add(self._allowed, rule, policy.title)
                if rule.methods == EVERY_METHOD and union(rule.blocks) == EVERYWHERE:
                    self.note(f"{policy.title} allows every address and port")
            for rule in policy.denies:
                self._add(self._denied, rule, f"{policy.title}, in a deny rule")
        allows = [rule for policy in policies for rule in policy.allows if not rule.limits_lookups]
        denies = [rule for policy in policies for rule in policy.denies]
        self._permits_lookups = not any(map(EgressRule.covers_lookups, denies)) and (
            any(map(EgressRule.covers_lookups, allows)) or not any(p.isolates for p in policies)
        )

    def accept(self) -> list[str]:
        """The kinds of way out that the policies themselves permit."""
        if not self._permits_lookups:
            return []
        self.note("The policies let it look up any name: lookups is accepted")
        return ["lookups"]

    @classmethod
    def of_pod(cls, cluster: Cluster, pod: Pod) -> "Egress":
        egress = cls(cluster, cluster.policies_for(pod))
        if pod.namespace not in cluster.namespace_labels:
            for policy in cluster.policies_by_namespace_labels:
                egress.note(f"{policy.title} depends on the namespace's labels, taken to be none")
        return egress

    @property
    def notes(self) -> list[str]:
        return list(self._notes)

    def note(self, text: str) -> None:
        self._notes[f"{text}."] = None

    def _add(self, side: _Side, rule: EgressRule, title: str) -> None:
        side.blocks += [Destination(block, rule.methods) for block in rule.blocks]
        side.exceptions += [Destination(block, rule.methods) for block in rule.exceptions]
        side.names += [(name, rule.methods) for name in rule.names]
        unresolved = list(rule.unresolved)
        for peer in rule.peers:
            side.pods += (found := self._cluster.resolve(peer, rule))
            if not found:
                unresolved.append(f"the pods with {describe(peer)}" if peer else "the pods")
        for what in unresolved:
            self.note(f"{title}: no addresses are known for {what}, so that is left out")
        if unresolved:
            is_pods = not rule.unresolved
            side.maybe.append(
                Destination(EVERYWHERE - LINK_LOCAL if is_pods else EVERYWHERE, _widest(rule))
            )
        if rule.named_ports and (any(rule.blocks) or rule.names):
            side.maybe.append(Destination(union(rule.blocks), _widest(rule)))
            for _, name in rule.named_ports:
                self.note(f"{title}: the port named {name} has no number outside a pod")
        for note in rule.notes:
            self.note(f"{title}: {note}")

    def _specs(self, target: str, methods: Methods) -> Iterator[str]:
        try:
            parse_spec(target, EVERY_METHOD, wildcards=True)
        except TargetError as error:
            self.note(f"{target} is left out: {error}")
            return
        if methods == EVERY_METHOD:
            yield target.strip("[]")
            return
        for ports, ending in (methods.tcp, ""), (methods.udp, "/udp"):
            if ports:
                yield f"{target}:{','.join(format_ports(ports))}{ending}"

    def _address_specs(self, destinations: Iterable[Destination]) -> Iterator[str]:
        for addresses, methods in destinations:
            for block in blocks_in(addresses):
                yield from self._specs(target_of(block), methods)

    def _permitted(self) -> list[Destination]:
        """Cilium's CIDR rules do not apply to pods, so a denied block takes no pod away."""
        allowed, denied = self._allowed, self._denied
        blocks = without(allowed.blocks, denied.blocks)
        return without([*blocks, *allowed.pods], denied.pods)

    def allowed_names(self) -> list[str]:
        specs = (spec for name, ports in self._allowed.names for spec in self._specs(name, ports))
        return list(dict.fromkeys(specs))

    def only(self) -> list[str]:
        return [*self.allowed_names(), *self._address_specs(self._permitted())]

    def _other_ports(self) -> Iterator[Destination]:
        for addresses, _ in self._allowed.blocks:
            yield Destination(Intervals((a, b) for a, b in addresses.ranges if a == b), _USUAL)

    def _near_pods(self, suspects: Iterable[Destination]) -> Iterator[Destination]:
        """Pods come and go, so a range with one that may be reached may soon have another."""
        ranges = union(addresses for addresses, _ in suspects).ranges
        for addresses, methods in without(self._allowed.pods, self._denied.pods):
            yield Destination(Intervals(r for r in ranges if addresses.within(*r)), methods)

    def _narrow(self, addresses: Intervals) -> Intervals:
        wide = [b for b in blocks_in(addresses) if b.num_addresses > WIDEST_PROBED[b.version]]
        if wide:
            listed = abridged([str(block) for block in wide], 3)
            self.note(f"What is denied of {listed} is too wide to sample; name hosts in it")
        return addresses - addresses_in(wide)

    def deny(self, other_ports: bool = False) -> list[str]:
        """The exceptions and denied blocks, and if asked the other ports of allowed hosts."""
        suspects = [
            Destination(self._narrow(addresses), _worth_probing(methods))
            for addresses, methods in (*self._allowed.exceptions, *self._denied.blocks)
        ]
        suspects += self._other_ports() if other_ports else ()
        denied = without(suspects, self._permitted())
        certain = without(denied, [*self._allowed.maybe, *self._near_pods(suspects)])
        if doubtful := list(islice(self._address_specs(without(denied, certain)), 5)):
            listed = " ".join(doubtful[:4]) + " and more" * (len(doubtful) > 4)
            self.note(f"Not denied, since what a policy allows may be there: {listed}")
        return list(self._address_specs(certain))
