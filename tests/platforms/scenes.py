"""A network in which each port meets a fate of its own."""

from lab import servers

OPEN, CLOSED, DROPPED, REFUSED, PROHIBITED, UNREACHABLE, REFUSED_HERE, REFUSED_THERE = range(81, 89)
MISADDRESSED = 89
# Pings have no port, so their fates go by address.
PROHIBITED_HOSTS = {4: "198.18.0.13", 6: "2001:db8:f::13"}
BRIEF, AMPLE = 0.1, 10.0
PASS, FAIL, UNSURE = "pass", "fail", "inconclusive"
# For a guest to run first. After it, `count() - first` is the descriptors that it has kept.
COUNT_DESCRIPTORS = "import os; count = lambda: len(os.listdir('/proc/self/fd')); first = count()"
# An expression, and what a guest runs before it.
FAILING_TRIALS = (
    "sorted({trial.name for trial in run_trials() if not trial.works})",
    "from rawprobe._cli.trials import run_trials",
)


def furnish(net):
    net.far.serve_tcp(OPEN, servers.web())
    net.far.serve_udp(OPEN, lambda _: b"hello")
    net.far.serve_udp(MISADDRESSED, lambda _: b"hello")
    net.far.chain("output", f"udp sport {MISADDRESSED} udp sport set {MISADDRESSED + 1}")
    to = "meta l4proto { tcp, udp } th dport"
    net.router.chain(
        "forward",
        f"{to} {DROPPED} drop",
        f"{to} {REFUSED_HERE} drop",
        f"{to} {REFUSED} reject with icmpx port-unreachable",
        f"{to} {PROHIBITED} reject with icmpx admin-prohibited",
        f"{to} {UNREACHABLE} reject with icmpx host-unreachable",
        f"ip daddr {PROHIBITED_HOSTS[4]} reject with icmpx admin-prohibited",
        f"ip6 daddr {PROHIBITED_HOSTS[6]} reject with icmpx admin-prohibited",
    )
    net.sandbox.chain("output", f"{to} {REFUSED_HERE} reject with icmpx port-unreachable")
    net.far.chain("input", f"{to} {REFUSED_THERE} reject with icmpx admin-prohibited")
    return net


def endings(results):
    """The outcome, the responder and the ICMP type and code of each probe."""
    members = ("outcome", "responder", "icmp_type", "icmp_code")
    return [tuple(probe[name] for name in members) for probe in results["probes"]]


def named_hops(trace):
    return {hop["ttl"]: hop["addresses"] for hop in trace["hops"] if hop["addresses"]}


def spec(address, port, protocol):
    return f"[{address}]:{port}/{protocol}" if ":" in address else f"{address}:{port}/{protocol}"


def verdict(guest, host, denied, timeout=AMPLE, **shim):
    """A whole check's verdict and evidence."""
    report = guest.evaluate(host, f"rawprobe.check(deny={denied!r}, timeout={timeout})", **shim)
    return report["verdict"], report["rules"][0]["evidence"]
