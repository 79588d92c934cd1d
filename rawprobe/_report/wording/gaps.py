"""What a check did not cover where it ran, and the way to cover it."""

from ..._text import abridged
from ..model import Gap

# What follows a slash in a key tells apart the texts of one kind.
_GAPS = {
    "no-deny-rule": ("Isolation was not tested.", "Add a deny rule or a profile."),
    "ports": ("All but {}.", "`rawprobe verify` tries every port."),
    "ports/all": ("All {} ports.", "`rawprobe verify` tries every port."),
    "control": ("No control, so a rate limiter would pass for a firewall.", "Add an allow rule."),
    "control/proxied": (
        "No allowed target answers directly, so a rate limiter would pass for a firewall.",
        "Set `rate` below any limit that you know of.",
    ),
    "control/sweep": (
        "No control ran among the probes, so a rate limit would go unseen.",
        "Add an --allow that works.",
    ),
    "egress/unknown": (
        "Other interfaces and source addresses, which cannot be listed.",
        "Permit {}.",
    ),
    "egress/refused": (
        "Probes {}: this process may not choose that.",
        "Check with the workload's own privileges.",
    ),
    "egress/off-link": (
        "More targets by a socket bound to {}, which needs no IPv4 route.",
        "Try `rawprobe tcp --interface`.",
    ),
    "egress/sources": ("Further source addresses: {}.", "Try them with `rawprobe tcp --source`."),
    "proxy-down": ("The rules of {}, which is down.", "Start it."),
    "proxy-sample": (
        "Proxies were asked for {} addresses of each large range.",
        "Set sample in the rule.",
    ),
    "near-misses": (
        "Whether {} lets in near misses that do not resolve.",
        "Read its rules, or use `rawprobe verify`.",
    ),
    "gateway-near-misses": (
        "Near misses that a gateway fails as it does a made-up name.",
        "`rawprobe verify` tries some that resolve.",
    ),
    "gateway-sample": (
        "Allowed names at more than 16 addresses or 16 ports of a target.",
        "Deny a live host by itself.",
    ),
    "shared-addresses": (
        "Other sites at the allowed addresses: nothing there refuses a name.",
        "Filter by name.",
    ),
    "shared-addresses-udp": (
        "Ping and UDP to a denied name at an allowed address.",
        "Allow only TCP ports.",
    ),
    "lookups": ("Lookups, which can carry data: {} resolves.", "Filter the resolver."),
    "address-family": ("{}, which has a route out.", "Deny a live host of that family."),
    "capabilities": ("{}, with which the firewall could be removed.", "Drop it."),
    "socket-files": ("Socket files in reach: {}.", "Deny unix:PATH."),
    "loopback-listeners": (
        "Loopback listeners that no process in view owns: {}.",
        "Stop forwarding them, or name them in a rule.",
    ),
    "inherited-sockets": (
        "Inherited connections: descriptor {}.",
        "Close them before the workload starts.",
    ),
    "ports/accepted": ("{}", "Let the witness hear every port."),
    "ports/wide-open": ("Other {}: so many are open that the sweep stopped.", "Close these first."),
    "unconfirmed-syns": ("{}, where strangers' SYNs kept coming.", "Use a quieter address."),
    "ip-protocols": (
        "The witness was not shown to hear {}.",
        "Run both it and verify as root, and let these through.",
    ),
    "address-family/witness": (
        "{0}, for which the sandbox has a default route.",
        "Give the witness an {0} address too.",
    ),
    "dns-queries": ("DNS queries that get out.", "Add --zone."),
    "proxy-ports": ("Proxies were asked for the {} likeliest ports.", "--strict asks for all."),
    "proxy-ports/common": (
        "Proxies were asked only for the common ports.",
        "--witness private asks for more.",
    ),
    "witness-place/private": (
        "This machine's own firewall and proxies, which are not in a private internet.",
        "--witness uplink includes them.",
    ),
    "witness-place/uplink": (
        "A firewall beyond this machine, and queries that a resolver encrypts.",
        "A witness on a host outside hears what passes them.",
    ),
    "other-names": (
        "Other sites at the address of {}: a request to it can carry another name.",
        "End TLS in the filter, and check the name and the Host.",
    ),
    "inward-names": (
        "{} would lead to the host's loopback, if it resolved there.",
        "Have the proxy refuse internal addresses.",
    ),
    "vsock": ("vsock, to the hypervisor.", "Refuse AF_VSOCK with seccomp."),
}


def gap(key: str, about: object = "") -> Gap:
    words = abridged(about, 3) if isinstance(about, list) else about
    what, remedy = _GAPS[key]
    return Gap(key.partition("/")[0], what.format(words), remedy.format(words))
