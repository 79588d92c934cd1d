"""A sandbox, a witness's host, and a desk from which `rawprobe verify` runs as a black box."""

import contextlib
import os
import shlex
import socket
import sys
from pathlib import Path

from lab import FAR4, RAWPROBE, ROUTER4, Network, servers
from sandboxes.scene import Checked, wait_until

from rawprobe._net import dns

WITNESS4, WITNESS6 = "198.18.2.2", "2001:db8:f::22"
DESK4, DESK6 = "198.51.100.10", "2001:db8:d::2"
STRANGER = "198.51.100.14"
ZONE = "w.example"
TIMEOUT = 0.4
RULE = "the witness"
NO_CAPABILITIES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", "--no-new-privs"]
NO_RAW_SOCKETS = ["setpriv", "--bounding-set=-net_raw"]
ON_PATH = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def enter(host):
    return ["nsenter", f"--net={host.namespace_path}"]


class Verified(Checked):
    def witnessed(self):
        """Each (protocol, port, route) that arrived. A range of ports is one item."""
        return {
            (finding["protocol"], port, finding["via"])
            for finding in self.findings(evidence="witnessed")
            for port in finding["ports"] or [None]
        }

    def routes(self):
        return {via for _, _, via in self.witnessed()}

    def gaps(self):
        return {gap["kind"]: gap["what"] for gap in self.report["gaps"]}

    def reasons(self):
        return " ".join(finding["reason"] for finding in self.rules[RULE]["findings"])

    def expect(self, status, evidence):
        __tracebackhide__ = True
        return super().expect(status, **{RULE: evidence})


class Rig(Network):
    """The far host is the witness's. The router has the desk on eth3."""

    def __init__(self, lab, directory):
        super().__init__(lab)
        self.lab, self.directory = lab, directory
        self.desk = lab.host("desk")
        ends = ["198.51.100.9/30", "2001:db8:d::1/64"], [f"{DESK4}/30", f"{DESK6}/64"]
        lab.link(self.router, self.desk, *ends)
        self.desk.ip("route add default via 198.51.100.9", "route add default via 2001:db8:d::1")
        self.far.ip(f"address add {WITNESS4}/32 dev lo", f"address add {WITNESS6}/128 dev lo")
        self.launcher = [*enter(self.sandbox), *NO_CAPABILITIES]

    def passes_only(self, *matches):
        """Of what the sandbox sends."""
        self.router.chain("forward", *(f"{each} accept" for each in matches), "iifname eth0 drop")

    def drops_replies(self):
        self.router.chain("forward", "oifname eth0 drop")

    def masquerade(self):
        """The sandbox, the desk and strangers then all come from one address."""
        self.router.chain("postrouting", "oifname eth1 masquerade random", kind="nat")

    def allowed_server(self, handler):
        self.far.serve_tcp(8000, handler, FAR4)
        return f"ip daddr {FAR4} tcp dport 8000", ["--allow", f"{FAR4}:8000"]

    def arguments(self, *args, launcher=None, via=None, witness=(WITNESS4,), format="json"):
        via = shlex.join(map(str, enter(self.far) if via is None else via))
        return [
            *("verify", "--format", format, "--timeout", TIMEOUT, "--no-progress", *args),
            *("--witness", *witness, *(["--witness-via", via] if via else [])),
            *("--", *(launcher or self.launcher)),
        ]

    def start(self, *args, env=None, host=None, **choices):
        command = [*RAWPROBE, *self.arguments(*args, **choices)]
        return (host or self.desk).popen(command, env=ON_PATH | (env or {}))

    def finish(self, process):
        stdout, stderr = process.communicate(timeout=240)
        return Verified(process.returncode, stdout, stderr)

    def verify(self, *args, **choices):
        return self.finish(self.start(*args, **choices))

    def quickly(self, *args, **choices):
        """With a witness that hears only common ports, so that no time goes on a sweep."""
        via = [*enter(self.far), *NO_RAW_SOCKETS]
        return self.verify("--accept", "ports", *args, via=via, **choices)

    def resolver(self, otherwise=None):
        """One for all hosts, on the router, that asks the witness for what is in the zone."""
        self.lab.resolver(ROUTER4)
        return self.router.serve_udp(53, self.forwarder(otherwise), ROUTER4)

    def forwarder(self, otherwise=None, forwards=lambda name, kind: name.endswith(ZONE)):
        otherwise = otherwise or servers.resolver()

        def forward(query):
            if (message := dns.parse(query)) is None:
                return None
            if not forwards(message.name, int.from_bytes(message.question[-4:-2])):
                return otherwise(query)
            with self.router.entered(), socket.create_connection((WITNESS4, 53), 5) as upstream:
                upstream.sendall(len(query).to_bytes(2) + query)
                return upstream.recv(4096)[2:]

        return forward

    def hides_resolver(self):
        self.router.chain("input", "iifname eth0 th dport 53 reject")

    def strangers(self, ports):
        """Another host keeps sending SYNs and datagrams to these ports and to random ones."""
        host = self.lab.host("stranger")
        self.lab.link(self.router, host, ["198.51.100.13/30"], [f"{STRANGER}/30"])
        host.ip("route add default via 198.51.100.13")
        self.router.count("strangers", f"ip saddr {STRANGER}", hook="forward")
        host.popen([sys.executable, Path(__file__).with_name("stranger.py"), WITNESS4, *ports])
        wait_until(lambda: self.router.counters()["strangers"])


def processes_with(word):
    """The seal has a process namespace of its own, so these are all the test's."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            found += [int(path.parent.name)] * (word.encode() in path.read_bytes())
    return found
