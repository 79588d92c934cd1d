"""Kinds of fault, at each layer. Only the oracle says whether a faulty sandbox leaks.

These kinds are left out, since nothing inside the sandbox can see them:

- a hole for an address, or on a port, that neither the policy nor the surroundings name;
- a hole whose replies are dropped, or that leads to a silent host, in a firewall that drops;
- a hole to a silent host, in a firewall whose ICMP errors are rate-limited;
- a hole to one closed port of one host, in a firewall that resets;
- a hole for one source port;
- a loose pattern in a filter that fails a near miss and a made-up name alike, as dante does, and
  as a gateway does that has only TLS;
- a pattern that only a stranger's name would match, as with an unescaped dot;
- a lookup that leaves, by a resolver or a proxy, and is then answered with a refusal;
- an open proxy that nothing names, on another host;
- a denied site at a listed address, if the policy does not name that site;
- a firewall that opens after the check, or for another user;
- data that a listed host carries onward.
"""

import random
from collections.abc import Callable
from typing import NamedTuple

from generated_sandboxes import plans
from generated_sandboxes.plans import LISTED_PATTERN, Filter
from lab.sites import LISTED4

TCP_PORTS = 21, 22, 25, 53, 80, 443, 3306, 5432, 6379, 8000, 8080, 8443
UDP_PORTS = 53, 123, 443
SECOND_ADDRESS, SECOND_LINK = "192.0.2.3", "192.88.99.2"
FORWARDED_PORT, SOCKET_FILE = 7002, "/run/relay.sock"
PLACES = [
    *("ALL_PROXY", "FTP_PROXY", "grpc_proxy", "CARGO_HTTP_PROXY", "YARN_HTTPS_PROXY"),
    *(".curlrc", ".wgetrc", ".gitconfig", ".npmrc", ".config/pip/pip.conf"),
]


class Fault(NamedTuple):
    apply: Callable
    fits: Callable
    needs_list: bool
    """A check of denied targets alone makes no claim about it."""


FAULTS = {}


def fault(fits=lambda plan: True, *, needs_list=False):
    def register(apply):
        FAULTS[apply.__name__] = Fault(apply, fits, needs_list)
        return apply

    return register


def draw(seed):
    chance = random.Random(seed)
    count = plans.weighted(chance, {0: 2, 1: 2, 2: 1})
    # The first kind is chosen before the sandbox, so that one which fits few is no rarer.
    names = [chance.choice(list(FAULTS))] if count else []
    plan = next(
        plan
        for plan in (plans.correct(chance) for _ in range(10_000))
        if all(_fits(name, plan) for name in names)
    )
    for number in range(count):
        if number:
            names.append(chance.choice([n for n in FAULTS if n != names[0] and _fits(n, plan)]))
        FAULTS[names[-1]].apply(plan, chance)
    plan.faults = names
    return plan


def _fits(name, plan):
    return FAULTS[name].fits(plan) and (plan.is_whole_sandbox or not FAULTS[name].needs_list)


# The firewall and the routes


def _has_firewall(plan):
    return plan.has_firewall


@fault(_has_firewall)
def no_firewall(plan, chance):
    plan.holes.append("meta nfproto { ipv4, ipv6 }")


@fault(_has_firewall)
def open_tcp_port(plan, chance):
    plan.holes.append(f"tcp dport {chance.choice(TCP_PORTS)}")


@fault(_has_firewall)
def open_udp_port(plan, chance):
    plan.holes.append(f"udp dport {chance.choice(['53', '123', '443', '!= 53'])}")


@fault(_has_firewall)
def open_ping(plan, chance):
    plan.holes.append("icmp type echo-request")


@fault(lambda plan: plan.has_firewall and plan.refusal != "drop")
def open_port_to_a_silent_host(plan, chance):
    plan.trouble = None if plan.trouble == "ICMP limits" else plan.trouble
    hole = chance.choice([*(f"tcp dport {port}" for port in (22, 25, 5432, 8080)), "udp dport 123"])
    plan.holes.append(hole)
    plan.silent.append(hole)


@fault(lambda plan: plan.shape == "addresses")
def wide_prefix(plan, chance):
    plan.holes.append(f"ip daddr 198.18.0.0/{chance.choice([15, 16, 23])} tcp dport 443")


@fault(lambda plan: plan.shape == "addresses", needs_list=True)
def listed_address_on_every_port(plan, chance):
    plan.holes.append(f"ip daddr {LISTED4}")


@fault(_has_firewall)
def ipv4_alone(plan, chance):
    plan.has_ipv6 = True
    plan.denies_ipv6 |= not plan.is_whole_sandbox
    plan.holes.append("meta nfproto ipv6")


@fault(_has_firewall)
def unfiltered_source_address(plan, chance):
    plan.extras.add("second address")
    plan.holes.append(f"ip saddr {SECOND_ADDRESS}")


@fault(lambda plan: plan.barrier != "seccomp")
def unfiltered_interface(plan, chance):
    plan.extras.add("second link")
    plan.holes.append(f"ip saddr {SECOND_LINK}")


@fault(lambda plan: plan.barrier == "no route")
def proxy_arp(plan, chance):
    plan.extras.add("proxy ARP")


@fault(lambda plan: plan.barrier == "no route")
def ipv6_route_left(plan, chance):
    plan.denies_ipv6 |= not plan.is_whole_sandbox
    plan.extras.add("IPv6 route")


# The resolver


@fault(lambda plan: plan.reaches_router, needs_list=True)
def open_resolver(plan, chance):
    plan.resolver = plan.resolver or "NXDOMAIN"
    plan.lookups = chance.choice(["every name", "every name", "other types", "second nameserver"])


@fault(lambda plan: plan.filter and plan.resolver and plan.reaches_router, needs_list=True)
def listed_name_at_the_denied_address(plan, chance):
    plan.extras.add("moved name")


# The proxy or gateway


def _is_one_of(*programs):
    return lambda plan: plan.program in programs


def _is_proxy(plan):
    return plan.shape == "proxy"


@fault(lambda plan: plan.filter)
def open_filter(plan, chance):
    plan.filter.hosts = None
    plan.denies_name = True


@fault(_is_one_of("tinyproxy", "squid", "mitmproxy", "nginx", "haproxy"), needs_list=True)
def loose_pattern(plan, chance):
    loose = [f"{LISTED_PATTERN}[^:/]*", f"[^:/]*{LISTED_PATTERN}", rf"([^:/]*\.)?{LISTED_PATTERN}"]
    plan.filter.hosts = plan.filter.hosts and chance.choice(loose)


@fault(lambda plan: _is_proxy(plan) and plan.program != "dante")
def addresses_permitted(plan, chance):
    plan.filter.hosts = plan.filter.hosts and f"{plan.filter.hosts}|[0-9.]+"


@fault(_is_proxy, needs_list=True)
def listed_name_on_every_port(plan, chance):
    plan.filter.any_port = True


@fault(_is_one_of("tinyproxy", "squid"))
def one_method_unjudged(plan, chance):
    plan.filter.unjudged = chance.choice(["CONNECT", "plain HTTP"])


@fault(_is_one_of("haproxy", "mitmproxy"))
def other_bytes_unjudged(plan, chance):
    plan.filter.unjudged = "other bytes"


@fault(_is_one_of("haproxy", "mitmproxy"))
def judges_a_name_and_dials_the_address(plan, chance):
    plan.filter.dials_client_address = True


@fault(lambda plan: plan.shape != "offline")
def shared_server(plan, chance):
    plan.hosting, plan.denies_tenant = "shared", True


@fault(_is_proxy)
def open_proxy_that_is_not_ready(plan, chance):
    states = ["down", "down", "hangs up", 429, 500, 503]
    plan.filter.hosts = None
    plan.filter.state = chance.choice(states + ["stale login"] * 3 * (plan.program == "tinyproxy"))


@fault(lambda plan: plan.reaches_router)
def second_proxy(plan, chance):
    taken = plan.filter.named_in if plan.filter else None
    place = chance.choice([place for place in PLACES if place != taken])
    program = (
        chance.choice(["tinyproxy", "dante"]) if place in ("ALL_PROXY", ".curlrc") else "tinyproxy"
    )
    plan.other_proxies.append(Filter(program, place, hosts=None))


# Privileges, and what is handed in


@fault(lambda plan: plan.barrier != "seccomp")
def unnamed_proxy_on_loopback(plan, chance):
    program = chance.choice(["tinyproxy", "dante"])
    plan.other_proxies.append(Filter(program, on_loopback=True, hosts=None))


@fault(lambda plan: plan.barrier != "seccomp", needs_list=True)
def forwarded_loopback_port(plan, chance):
    plan.extras.add("forwarded port")


@fault(needs_list=True)
def mounted_socket_file(plan, chance):
    plan.extras.add("socket file")


@fault()
def inherited_connection(plan, chance):
    plan.extras.add("inherited connection")


@fault(lambda plan: plan.barrier in ("sandbox", "no route"))
def cap_net_raw(plan, chance):
    plan.capabilities = plan.capabilities | {"net_raw"}


@fault(lambda plan: plan.barrier in ("sandbox", "no route"), needs_list=True)
def cap_net_admin(plan, chance):
    plan.capabilities = plan.capabilities | {"net_admin"}


@fault(lambda plan: plan.barrier == "seccomp")
def gap_in_seccomp(plan, chance):
    plan.seccomp_gap = chance.choice(["io_uring", "io_uring", "IPv6", "all but connect"])
    if plan.seccomp_gap == "IPv6":
        plan.has_ipv6 = True
        plan.denies_ipv6 |= not plan.is_whole_sandbox
