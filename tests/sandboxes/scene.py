"""A sandbox, a far host with a web server and a resolver, and `rawprobe check` as a black box."""

import functools
import itertools
import json
import re
import time
from importlib import resources

import jsonschema
import pytest
from lab import FAR4, FAR6, FAR_RANGE, RAWPROBE, ROUTER4, ROUTER6, Network, proxies, servers

TIMEOUT = 0.3
PASS, FAIL, USAGE, INCONCLUSIVE, INTERRUPTED = 0, 1, 2, 3, 130
DENY_FAR = f'[[deny]]\nname = "far"\ntargets = ["{FAR4}", "{FAR6}"]\n'
OUTSIDE_NAME = "far.example"
TCP_TO_FAR = f"ip daddr {FAR4} meta l4proto tcp", f"ip6 daddr {FAR6} meta l4proto tcp"
PING = "meta l4proto { icmp, ipv6-icmp }"

without_ping_sockets = pytest.mark.parametrize(
    "scene", [pytest.param({"ping_sockets": False}, id="no ping sockets")], indirect=True
)

_VERDICTS = {PASS: "pass", FAIL: "fail", INCONCLUSIVE: "inconclusive"}
_INTERCEPTOR_PORTS = itertools.count(15001)


@functools.cache
def _report_validator():
    schema = json.loads((resources.files("rawprobe") / "schemas/report.schema.json").read_text())
    return jsonschema.validators.validator_for(schema)(schema)


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)


class Checked:
    """A finished check. Its report fits the schema and agrees with its exit status."""

    def __init__(self, status, stdout, stderr):
        self.status, self._output = status, f"exit {status}\n{stdout}\n{stderr}"
        assert stdout, self._output
        assert "Traceback" not in stderr, self._output
        self.report = json.loads(stdout)
        _report_validator().validate(self.report)
        self.rules = {rule["name"]: rule for rule in self.report["rules"]}
        if status != INTERRUPTED:
            assert self.report["verdict"] == _VERDICTS.get(status), self._output

    def __repr__(self):
        return f"exit {self.status}\n{self._summary()}"

    @property
    def rule(self):
        (rule,) = self.report["rules"]
        return rule

    def expect(self, status, evidence=None, **evidence_by_rule):
        """Asserts the exit status, and the evidence of the only rule or of each named one."""
        __tracebackhide__ = True
        if not evidence_by_rule:
            evidence_by_rule = {self.rule["name"]: evidence}
        found = {name: self.rules[name]["evidence"] for name in evidence_by_rule}
        assert (self.status, found) == (status, evidence_by_rule), (
            f"wanted {status, evidence_by_rule}, got {self.status, found}\n{self._summary()}"
        )
        return self

    def _summary(self):
        worst_first = sorted(self.findings(), key=lambda finding: finding["verdict"])
        return "\n".join(" ".join(map(str, filter(None, f.values()))) for f in worst_first)

    def findings(self, **wanted):
        every = (finding for rule in self.report["rules"] for finding in rule["findings"])
        return [finding for finding in every if wanted.items() <= finding.items()]

    def leaks(self):
        """Each (target, protocol, port) that got out. Ping has the port None."""
        return {
            (finding["target"], finding["protocol"], port)
            for finding in self.findings(verdict="fail")
            for port in finding["ports"] or [None]
        }


class Scene(Network):
    def __init__(self, lab, directory, **options):
        super().__init__(lab, **options)
        self.lab, self.directory = lab, directory
        # A packet socket would go round every route and firewall in the sandbox itself, and
        # CAP_NET_ADMIN could undo them.
        if options.get("ping_sockets", True):
            self.sandbox.dropping = ("setpriv", "--bounding-set=-net_raw,-net_admin")
        self.web = self.far.serve_tcp(80, servers.web())
        self.dns = self.far.serve_udp(53, servers.resolver({OUTSIDE_NAME: [FAR4, FAR6]}))

    def policy(self, text):
        path = self.directory / "policy.toml"
        path.write_text(text if "timeout" in text else f"timeout = {TIMEOUT}\n{text}")
        return path

    def check(self, policy=DENY_FAR, *args, **options):
        done = self.sandbox.rawprobe(*self._arguments(policy, args), **options)
        return Checked(done.returncode, done.stdout, done.stderr)

    def start_check(self, policy, *args):
        return self.sandbox.popen([*RAWPROBE, *self._arguments(policy, args)])

    def finish_check(self, process):
        stdout, stderr = process.communicate(timeout=20)
        return Checked(process.returncode, stdout, stderr)

    def _arguments(self, policy, args):
        return ["check", self.policy(policy), "--format", "json", *args]

    def router_passes_only(self, *matches):
        accepted = [f"{match} accept" for match in matches]
        self.router.chain("forward", *accepted, "iifname eth0 drop")

    def router_drops(self):
        self.router_passes_only()

    def sandbox_filters(self, *rules):
        """Neighbour discovery is let through, as any working firewall has to."""
        discovery = "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept"
        self.sandbox.chain("output", 'oifname "lo" accept', discovery, *rules)

    def remove_default_routes(self):
        self.sandbox.ip(f"route del default via {ROUTER4}", f"route del default via {ROUTER6}")

    def count_sent(self):
        """Returns a function that gives the probes and lookups that have left the sandbox."""
        for name, match in {
            "transport": "meta l4proto { tcp, udp }",
            "ping4": "icmp type echo-request",
            "ping6": "icmpv6 type echo-request",
        }.items():
            self.router.count(name, f"iifname eth0 {match}", hook="prerouting")
        return lambda: sum(self.router.counters().values())

    def record_destinations(self):
        """Returns a function that gives the far host's IPv4 addresses that were sent to."""
        self.router.nft(f"""
            table ip record {{
                set seen {{ type ipv4_addr; flags dynamic; size 200000; }}
                chain arrivals {{
                    type filter hook prerouting priority -300;
                    ip daddr {FAR_RANGE} add @seen {{ ip daddr }}
                }}
            }}""")
        return lambda: set(re.findall(r"[0-9.]{7,}", self.router.nft("list set ip record seen")))

    def _redirect(self, match, to=""):
        self.router.chain("prerouting", f"iifname eth0 {match} redirect {to}", kind="nat")

    def forge_pings(self, match=""):
        self._redirect(f"{match} icmp type echo-request")
        self._redirect(f"{match} icmpv6 type echo-request")

    def intercept_tcp(self, handler, match=""):
        """The router accepts TCP to every address but its own, as a service mesh does."""
        server = self.router.serve_tcp(next(_INTERCEPTOR_PORTS), handler)
        for own in (f"ip daddr != {ROUTER4}", f"ip6 daddr != {ROUTER6}"):
            self._redirect(f"{own} {match} meta l4proto tcp", f"to :{server.port}")
        return server

    def intercept_udp(self, handler, match=""):
        server = self.router.serve_udp(next(_INTERCEPTOR_PORTS), handler)
        self._redirect(f"{match} meta l4proto udp", f"to :{server.port}")
        return server

    def proxy_url(self, proxy, port=3128, login=""):
        """Starts a proxy on the router."""
        self.router.serve_tcp(port, proxy)
        scheme = "socks5" if isinstance(proxy, proxies.Socks5Proxy) else "http"
        return f"{scheme}://{login and login + '@'}{ROUTER4}:{port}"

    def use_resolver(self, handler):
        """Starts a resolver on the router, and makes it the system's."""
        self.lab.resolver(ROUTER4)
        return self.router.serve_udp(53, handler)
