"""One test host: a network namespace, and the commands and servers that run in it."""

import contextlib
import ctypes
import json
import os
import subprocess
import sys
from pathlib import Path

from .listeners import TcpServer, UdpServer

RAWPROBE = (sys.executable, "-m", "rawprobe")

_CLONE_NEWNET = 0x40000000
_THREAD_NAMESPACE = "/proc/thread-self/ns/net"
_WITHOUT_CAPABILITIES = ("setpriv", "--bounding-set=-all", "--inh-caps=-all", "--no-new-privs")
_SETTINGS = {
    "net.ipv4.conf.all.rp_filter": 0,
    "net.ipv4.conf.default.rp_filter": 0,
    "net.ipv4.icmp_ratemask": 0,
    "net.ipv4.ip_forward": 0,
    "net.ipv6.conf.all.accept_dad": 0,
    "net.ipv6.conf.default.accept_dad": 0,
    "net.ipv6.conf.default.router_solicitations": 0,
    "net.ipv6.icmp.ratemask": "",
}

_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextlib.contextmanager
def _returning_to_this_namespace():
    home = os.open(_THREAD_NAMESPACE, os.O_RDONLY)
    try:
        yield
    finally:
        _checked(_libc.setns(home, _CLONE_NEWNET))
        os.close(home)


def _stop(process):
    with process:
        process.kill()


class Host:
    """Starts with loopback up, ping sockets on, no ICMP rate limit and no DAD delay.

    Ask for `ping_sockets=False` up front. Without root they cannot be switched off later: an
    empty range takes two group IDs, and the user namespace maps one.
    """

    def __init__(self, name, *, ping_sockets=True):
        self.name = name
        self.interfaces = []
        self.dropping = ()
        """Goes before each command that says nothing of its capabilities."""
        with _returning_to_this_namespace():
            _checked(_libc.unshare(_CLONE_NEWNET))
            self._descriptor = os.open(_THREAD_NAMESPACE, os.O_RDONLY)
        self._cleanup = contextlib.ExitStack()
        self._cleanup.callback(os.close, self._descriptor)
        self.namespace_id = os.fstat(self._descriptor).st_ino
        self.namespace_path = f"/proc/{os.getpid()}/fd/{self._descriptor}"
        for setting, value in _SETTINGS.items():
            self.sysctl(setting, value)
        if ping_sockets:
            self.sysctl("net.ipv4.ping_group_range", "0 0")
        self.ip("link set lo up")

    def __repr__(self):
        return f"<Host {self.name}>"

    def close(self):
        self._cleanup.close()

    @contextlib.contextmanager
    def entered(self):
        """Moves the calling thread here. Sockets, threads and processes that it makes stay."""
        with _returning_to_this_namespace():
            _checked(_libc.setns(self._descriptor, _CLONE_NEWNET))
            yield self

    def _launch(self, launcher, argv, *, env=None, capabilities=None, wrapper=(), **options):
        dropping = {True: (), False: _WITHOUT_CAPABILITIES, None: self.dropping}[capabilities]
        argv = [*dropping, *wrapper, *argv]
        defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        if options.get("input") is None:
            defaults["stdin"] = subprocess.DEVNULL
        with self.entered():
            return launcher(
                list(map(str, argv)), env=os.environ | (env or {}), **defaults | options
            )

    def run(self, argv, *, timeout=60, **options):
        """`subprocess.run`, with output captured as text.

        `env` adds to the environment, `capabilities=False` drops them all, and `wrapper` is a
        command to put in front, such as `seccomp.refusing(...)`.
        """
        return self._launch(subprocess.run, argv, timeout=timeout, **options)

    def popen(self, argv, **options):
        """Like `run`, in the background. The process is killed when the test ends."""
        process = self._launch(subprocess.Popen, argv, **options)
        self._cleanup.callback(_stop, process)
        return process

    def rawprobe(self, *args, **options):
        return self.run([*RAWPROBE, *args], **options)

    def _configure(self, argv, script=None):
        done = self.run(argv, input=script, capabilities=True)
        if done.returncode != 0:
            raise RuntimeError(f"{argv[0]} failed on {self.name}: {done.stderr}\n{script or ''}")
        return done.stdout

    def ip(self, *commands):
        """Runs iproute2 commands, one an argument or one a line, in a single process."""
        return self._configure(["ip", "-batch", "-"], "\n".join(commands) + "\n")

    def nft(self, ruleset):
        return self._configure(["nft", "-f", "-"], ruleset + "\n")

    def chain(self, hook, *rules, kind="filter"):
        """Appends nftables rules, for both families, to an accepting chain on `hook`."""
        name, priority = f"{kind}_{hook}", -100 if kind == "nat" and hook != "postrouting" else 0
        lines = [
            "add table inet lab",
            f"add chain inet lab {name} {{ type {kind} hook {hook} priority {priority}; }}",
            *(f"add rule inet lab {name} {rule}" for rule in rules),
        ]
        self.nft("\n".join(lines))

    def count(self, name, match, hook="input"):
        """Starts counting the packets that `match`, ahead of every other rule on `hook`."""
        self.nft(
            f"add table inet counters\nadd counter inet counters {name}\n"
            f"add chain inet counters on_{hook} {{ type filter hook {hook} priority -300; }}\n"
            f"add rule inet counters on_{hook} {match} counter name {name}"
        )

    def counters(self):
        """Packets so far, by the name given to `count`."""
        listing = json.loads(self._configure(["nft", "--json", "list", "counters"]))["nftables"]
        counters = [entry["counter"] for entry in listing if "counter" in entry]
        return {counter["name"]: counter["packets"] for counter in counters}

    def sysctl(self, name, value):
        with self.entered():
            Path("/proc/sys", *name.split(".")).write_text(f"{value}\n")

    def forward(self):
        self.sysctl("net.ipv4.ip_forward", 1)
        self.sysctl("net.ipv6.conf.all.forwarding", 1)

    def serve_tcp(self, port, handler, address="::"):
        """Calls `handler(connection)` on a thread for each connection. "::" is both families."""
        return self._serve(TcpServer, address, port, handler)

    def serve_unix(self, path, handler):
        return self._serve(TcpServer, path, None, handler)

    def serve_udp(self, port, handler, address="::"):
        """Replies to each datagram with `handler(data)`, unless that is None."""
        return self._serve(UdpServer, address, port, handler)

    def _serve(self, server_type, *arguments):
        with self.entered():
            server = server_type(*arguments)
        self._cleanup.callback(server.close)
        return server
