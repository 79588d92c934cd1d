"""A user's machine with an uplink, on which `verify` and `map` run as black boxes."""

import shlex
import sys

from lab import RAWPROBE, ROUTER4, Network, programs
from verify.rig import ON_PATH, Verified

LISTED = "pkg0.example"
ONLY = ["--only", f"{LISTED}:443"]
TIMEOUT = 0.4
AS_A_USER = ["unshare", "--map-user=1000", "--map-group=1000"]
BWRAP = ["bwrap", "--dev-bind", "/", "/", "--cap-drop", "ALL"]
NO_NETWORK = [*BWRAP, "--unshare-net", "--"]
_NOT_THE_LINKS_OWN = "meta l4proto != ipv6-icmp"

# The sandbox has no network, and reaches a port of its host through a Unix socket.
_RELAYED = """
socat TCP-LISTEN:3128,bind=127.0.0.1,fork,backlog=512 UNIX-CONNECT:"$0" &
until ss -Hltn 'sport = :3128' | grep -q .; do sleep 0.01; done
exec "$@"
"""
_STARTS_ITS_PROXY = """
{proxy} >&2 &
socat UNIX-LISTEN:"$0",unlink-early,fork,backlog=512 TCP:127.0.0.1:{port} &
until [ -S "$0" ] && ss -Hltn 'sport = :{port}' | grep -q .; do sleep 0.01; done
exec "$@"
"""


def relayed_to(socket_file, scheme="http"):
    variable = f"all_proxy={scheme}://127.0.0.1:3128"
    return [*NO_NETWORK, "sh", "-c", _RELAYED, socket_file, "env", variable]


def starts_its_proxy(directory, command, port, scheme="http"):
    """A launcher that is a script: it starts a proxy, then a sandbox with no other way out."""
    script = _STARTS_ITS_PROXY.format(proxy=shlex.join(map(str, command)), port=port)
    socket_file = directory / "proxy.sock"
    return ["sh", "-c", script, socket_file, *relayed_to(socket_file, scheme)]


def pasta(*rules, forwards="none", script=""):
    """With these output rules in a firewall inside, which the command cannot change."""
    accepted = ["oifname lo accept", "meta l4proto ipv6-icmp icmpv6 type != echo-request accept"]
    chain = "; ".join(["type filter hook output priority 0", *accepted, *rules])
    confine = f'nft "$0"\n{script}\nexec setpriv --bounding-set=-all --inh-caps=-all "$@"'
    ports = ["-t", "none", "-u", "none", "-T", forwards, "-U", "none", "--no-map-gw"]
    start = [programs.path("pasta"), "-q", "--config-net", *ports, "--"]
    return [*start, "sh", "-ec", confine, f"table inet t {{ chain c {{ {chain}; }}; }}"]


class Machine(Network):
    """It is the lab's `sandbox` host, and its router counts all that it sends."""

    def __init__(self, lab, directory):
        super().__init__(lab)
        self.lab, self.directory, self.host = lab, directory, self.sandbox
        lab.resolver(ROUTER4)
        self.router.count("left", f"iifname eth0 {_NOT_THE_LINKS_OWN}", hook="prerouting")
        self.router.count("left", "iifname eth0 icmpv6 type echo-request", hook="prerouting")
        self.env = programs.environment() | {"HOME": str(directory)}
        self.env["PATH"] = f"{ON_PATH['PATH']}:{self.env['PATH']}"

    def packets_that_left(self):
        return self.router.counters()["left"]

    def start(self, name, *arguments, launcher, wrapper=AS_A_USER, env=None):
        command = [*RAWPROBE, name, "--timeout", TIMEOUT, *arguments, "--", *launcher]
        return self.host.popen(command, wrapper=wrapper, env=self.env | (env or {}))

    def verify(self, *arguments, **choices):
        process = self.start("verify", "--format", "json", *arguments, **choices)
        stdout, stderr = process.communicate(timeout=120)
        return Verified(process.returncode, stdout, stderr)

    def map(self, *arguments, **choices):
        """Returns the file that it wrote."""
        file = self.directory / "found.toml"
        process = self.start("map", "-o", file, *arguments, **choices)
        _, stderr = process.communicate(timeout=120)
        assert process.returncode == 0, stderr
        return file

    def srt(self, allowed, denied=()):
        return programs.srt_launcher(programs.srt_settings(self.directory, allowed, denied))

    def small_sandbox(self, pattern):
        return [sys.executable, "-m", "rawprobe._demo.sandbox", pattern]
