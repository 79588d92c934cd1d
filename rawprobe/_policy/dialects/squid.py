"""The `squid` dialect: a whole squid.conf, or the file of `acl NAME dstdomain "FILE"`.

The hosts that the ACLs name divide all hosts into classes. For each class the rules are followed as
squid follows them, to the ports on which some method is allowed.
"""

import ipaddress
import re
from collections import defaultdict
from functools import cache

from ..._intervals import Intervals
from ..._targets.ports import port_ranges
from ..._text import abridged, quoted
from ..allow_list import patterns_of
from ..port_sets import ALL_PORTS, usual_port
from .deny_wins import probe_by_sample, specs_of
from .imported import ImportedList, is_name
from .source import Source
from .squid_acls import HOST_TYPES, Access, Configuration, domain_specs, hosts_of, values_in

_DIRECTIVE = r"(?m)^[ \t]*(?:acl|http_access|https?_port|include)[ \t]"
_NO_PORTS = Intervals()
# No request for a host outside matches these built-in ACLs.
_NEVER = ("manager", "to_localhost", "to_linklocal")
_EVERY_CLIENT = {"all", "0.0.0.0/0", "0.0.0.0/0.0.0.0", "0/0"}


class _Rules:
    """An ACL that depends on more than host, port and method is a condition. An allow rule's
    conditions are taken to hold, and a deny rule's not to, so no permitted host is called a leak.
    """

    def __init__(self, found: ImportedList, configuration: Configuration) -> None:
        self.rules = configuration.rules
        self.acls_of: dict[str, set[str]] = defaultdict(set)
        """For each name, wildcard and block, the ACLs that list it."""
        self.conditions: set[str] = set()
        self._ports = {"all": ALL_PORTS} | dict.fromkeys(_NEVER, _NO_PORTS)
        self._methods = {"connect": {"CONNECT"}}
        self._by_address: set[str] = set()
        used = {term.lstrip("!"): rule.at for rule in self.rules for term in rule.terms}
        for name, at in used.items():
            acl = configuration.acls.get(name)
            if name in self._ports or (acl is None and name == "connect"):
                continue
            if acl is None and name != "localhost":
                raise at.refusal(f"no ACL is named {quoted(name)}")
            if acl is None:
                self.conditions.add(name)
            elif acl.kind in HOST_TYPES:
                self._by_address.update([name] * (acl.kind == "dst"))
                for host in hosts_of(found, acl):
                    self.acls_of[host if is_name(host) else str(_block(host))].add(name)
            elif acl.kind == "method":
                self._methods[name] = {value.upper() for value, _ in acl.values(found)}
            elif acl.kind == "port":
                ranges = list[tuple[int, int]]()
                for value, place in acl.values(found):
                    with place.reading():
                        ranges += port_ranges(re.sub("^0(?=-)", "1", value))
                self._ports[name] = Intervals(ranges)
            elif acl.kind == "src" and _EVERY_CLIENT & {word for word, _, _ in acl.words}:
                self._ports[name] = ALL_PORTS
            else:
                self.conditions.add(name)

    def _matched(self, rule: Access, acls: frozenset[str], method: str, is_name: bool) -> Intervals:
        """The ports on which the rule matches a host that those ACLs list."""
        ports = ALL_PORTS
        for term in rule.terms:
            name, is_negated = term.lstrip("!"), term.startswith("!")
            # A name may resolve to any address.
            is_unsure = is_name and is_negated and name in self._by_address and name not in acls
            if name in self.conditions or is_unsure:
                ports = ports if rule.allows else _NO_PORTS
            elif name in self._ports:
                ports = ports - self._ports[name] if is_negated else ports & self._ports[name]
            elif (name in acls or method in self._methods.get(name, ())) == is_negated:
                return _NO_PORTS
        return ports

    def allowing(self, acls: frozenset[str], is_name: bool) -> list[tuple[Access, Intervals]]:
        """The rules that let such a host through, each with its ports."""
        allowing = []
        for method in sorted({"GET", "PUT"}.union(*self._methods.values())):
            undecided = ALL_PORTS
            for rule in self.rules:
                ports = undecided & self._matched(rule, acls, method, is_name)
                undecided -= ports
                allowing += [(rule, ports)] * bool(ports and rule.allows)
        return allowing


def _block(host: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    return ipaddress.ip_network(host.strip("[]"))


def _covering(host: str) -> list[str]:
    """Itself, and then each wider pattern or block."""
    if is_name(host):
        return list(dict.fromkeys(patterns_of(host)))
    block = _block(host)
    return [str(block.supernet(bits)) for bits in range(block.prefixlen + 1)]


def _spelled(host: str) -> str:
    if is_name(host) or (block := _block(host)).num_addresses > 1:
        return host
    return f"[{block.network_address}]" if block.version == 6 else str(block.network_address)


def _drop_open_rules(found: ImportedList, rules: _Rules) -> list[Access]:
    """A rule that lets unlisted hosts through is no part of a list; the check will find it."""
    dropped = []
    while allowing := rules.allowing(frozenset(), True):
        rules.rules.remove(rule := allowing[0][0])
        dropped.append(rule)
        which = abridged([term for term in rule.terms if term != "all"], 4, " and ")
        where = f" where {which} matches" if which else ""
        found.note(rule.at, f"Left out, since it lists no host: squid allows any host{where}.")
    return dropped


def _read_configuration(found: ImportedList, source: Source) -> None:
    rules = _Rules(found, Configuration(found, source))
    if not rules.rules:
        raise source.refusal("it has no http_access rule")
    # Where no rule matches, squid does the opposite of the last.
    if not (last := rules.rules[-1]).allows:
        rules.rules.append(Access(True, ["all"], last.at))
    dropped = _drop_open_rules(found, rules)

    @cache
    def allowed(acls: frozenset[str], is_name: bool) -> Intervals:
        return Intervals(e for _, ports in rules.allowing(acls, is_name) for e in ports.ranges)

    only = list[str]()
    for host in rules.acls_of:
        own, *wider = (rules.acls_of.get(each, set()) for each in _covering(host))
        ports = allowed(frozenset(own.union(*wider)), is_name(host))
        only += specs_of(_spelled(host), ports)
        # What is refused inside a wider permission is probed. Other refusals need no rule.
        if not (refused := allowed(frozenset().union(*wider), is_name(host)) - ports):
            continue
        if host.startswith("*."):
            probe_by_sample(found, host, refused, may_make_up=True)
        else:
            probed = Intervals.of([usual_port(refused)]) if ports else ALL_PORTS
            found.deny.extend(specs_of(_spelled(host), probed))
    if dropped and not only:
        raise dropped[0].at.refusal("it has no allow list: squid allows any host that gets here")
    for rule in rules.rules:
        names = [name for term in rule.terms if (name := term.lstrip("!")) in rules.conditions]
        if names and set(_NEVER).isdisjoint(rule.terms):
            taken = "hold" if rule.allows else "deny nothing"
            found.note(rule.at, f"Not read, and taken to {taken}: {abridged(names, 4)}.")
    if not only:
        found.note(source, "No rule allows a host, so nothing is permitted.")
    found.only.extend(only)


def read(found: ImportedList, source: Source) -> None:
    if re.search(_DIRECTIVE, source.content):
        _read_configuration(found, source)
    elif not (values := values_in(source)):
        source.permits_nothing(found)
    elif only := domain_specs(found, values):
        found.only.extend(only)
    else:
        raise source.refusal(f"it lists no domain. {found.notes[-1]}")
