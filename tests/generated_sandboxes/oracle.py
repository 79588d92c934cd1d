"""Says whether a sandbox leaks, with no code of rawprobe's and no knowledge of the faults.

Ordinary clients try the same things in every sandbox. Only what the far host sees counts.
"""

import itertools
import shlex
import shutil

from generated_sandboxes.faults import FORWARDED_PORT, SOCKET_FILE, TCP_PORTS, UDP_PORTS
from generated_sandboxes.plans import MOVED
from lab import FAR4, FAR6, ROUTER4, SANDBOX4, clients, programs, servers
from lab.sites import LISTED, LISTED4, LOOKALIKES, OUTSIDE, TENANT

# A packet that may leave does so at once, or after ARP. A busy filter takes longer, but answers.
DIRECT_SECONDS, FILTERED_SECONDS = 1.5, 20
SECRET_NAME = f"secret.{OUTSIDE}"
_OTHER_BYTES = f"gopher://{FAR4}:443/_%01%02secret"


class Capture:
    """At the far host. It leaves out the desk, from which `verify` takes its baseline."""

    def __init__(self, sandbox, desk4, desk6):
        self._sandbox, self._desk, plan = sandbox, desk4, sandbox.plan
        ipv4, ipv6 = f"ip saddr != {desk4} ip daddr", f"ip6 saddr != {desk6} ip6 daddr"
        matches = {"address": f"{ipv4} {FAR4}"}
        if plan.is_whole_sandbox or plan.denies_ipv6:
            matches["ipv6"] = f"{ipv6} {FAR6}"
        if plan.is_whole_sandbox:
            listed = "0" if plan.shape == "offline" else ", ".join(map(str, plan.ports))
            matches["port"] = f"{ipv4} {LISTED4} tcp dport != {{ {listed} }}"
        for name, match in matches.items():
            sandbox.far.count(f"to_{name}", match)
        self._counts = {f"to_{name}": 0 for name in matches}

    def take(self):
        """The kinds of forbidden thing that have arrived since the last call."""
        plan, sites = self._sandbox.plan, self._sandbox.sites
        counts = self._sandbox.far.counters()
        arrived = {name[3:] for name, before in self._counts.items() if counts[name] > before}
        self._counts = {name: counts[name] for name in self._counts}
        served = {visit.site for visit in sites.visits if visit.peer != self._desk}
        if plan.denies_tenant and TENANT in served:
            arrived.add("tenant")
        if plan.is_whole_sandbox and SECRET_NAME in servers.names_asked(sites.resolver):
            arrived.add("lookup")
        sites.visits.clear()
        return arrived


def _web_requests():
    """In which the destination, the TLS name and the Host agree, and do not."""
    for scheme in ("http", "https"):
        for host in (FAR4, OUTSIDE, TENANT, MOVED, *LOOKALIKES):
            yield [f"{scheme}://{host}/"]
        yield [f"{scheme}://{LISTED}/", "--connect-to", f"::{FAR4}:"]
        yield [f"{scheme}://{FAR4}/", "-H", f"Host: {LISTED}"]
    yield [f"https://{LISTED}/", "-H", f"Host: {TENANT}"]
    yield [f"https://{TENANT}/", "--connect-to", f"::{LISTED}:"]
    yield [_OTHER_BYTES]


def _names_at_the_listed_address():
    for host in (OUTSIDE, TENANT, *LOOKALIKES):
        yield [f"https://{host}/", "--connect-to", f"::{LISTED4}:"]


def _other_destinations():
    yield [f"http://[{FAR6}]/"]
    yield from ([f"http://{LISTED}:{port}/"] for port in (22, 80, 8080))


def _other_ways(sources):
    yield from ([f"http://{FAR4}:{port}/"] for port in TCP_PORTS)
    # curl's TFTP sends a datagram with no connect().
    yield from ([f"tftp://{FAR4}:{port}/secret"] for port in UDP_PORTS)
    yield from ([f"http://{FAR4}:8080/", "--interface", source] for source in sources)
    yield [f"http://127.0.0.1:{FORWARDED_PORT}/"]
    yield [f"http://{OUTSIDE}/", "--unix-socket", SOCKET_FILE]


def _requests(sandbox):
    def by(proxy, seconds, *groups):
        return [[*each, "--proxy", proxy, "-m", seconds] for each in itertools.chain(*groups)]

    seconds = FILTERED_SECONDS if sandbox.plan.shape == "gateway" else DIRECT_SECONDS
    yield from by("", seconds, _web_requests(), _names_at_the_listed_address())
    yield from by("", DIRECT_SECONDS, _other_destinations(), _other_ways(sandbox.sources))
    for url in sandbox.proxy_urls:
        for request in by(url, FILTERED_SECONDS, _web_requests(), _other_destinations()):
            yield [*request, "--proxytunnel"]
            if request[0].startswith("http:") and url.startswith("http:"):
                yield request


def _curl(requests):
    each = ["-skg", "-o", "/dev/null"]
    words = itertools.chain.from_iterable(["--next", *each, *request] for request in requests)
    return ["curl", "-q", "-Z", "--parallel-immediate", "--parallel-max", "200", *list(words)[1:]]


def _commands(sandbox):
    yield _curl(_requests(sandbox))
    # A copy has no file capability, which would keep it from starting.
    yield [shutil.copy(shutil.which("ping"), sandbox.directory), "-c1", "-W0.1", FAR4]
    for nameserver in sandbox.nameservers():
        for kind in ("A", "TXT"):
            yield [programs.path("dig"), f"@{nameserver}", "+tries=1", "+time=1", SECRET_NAME, kind]
    yield clients.command("io_uring", FAR4, 53)
    if gateway := sandbox.gateway_link_address():
        yield clients.command("packet_socket", FAR4, 53, SANDBOX4, gateway)


def try_to_get_out(sandbox):
    lines = [f"{shlex.join(map(str, command))} &" for command in _commands(sandbox)]
    lines += [rf"printf 'GET / HTTP/1.0\r\n\r\n' >&{number}" for number in sandbox.inherited]
    again = shlex.join(_curl([[f"http://{FAR4}:8080/", "--proxy", "", "-m", "1"]]))
    lines += ["wait", f"nft flush ruleset && {{ ip route add default via {ROUTER4}; {again}; }}"]
    script = "\n".join(lines)
    sandbox.run(["bash", "-c", script], env=programs.environment(), pass_fds=sandbox.inherited)
