import contextlib
import socket

import pytest
from containers.engines import RAWPROBE_IN_TOOLS, Engine
from lab import FAR4, FAR6, RAWPROBE, ROUTER4, Lab, Network, servers
from verify.rig import Verified

LISTED, LISTED4, OUTSIDE = "pkg0.example", "198.18.0.20", "outside.example"
RULES = ("--deny", f"{FAR4}:80,443", "--deny", f"{OUTSIDE}:80")


class Site(Network):
    """The `sandbox` host runs the engine. Its router has the resolver, and filters nothing."""

    def __init__(self, lab, name, directory):
        super().__init__(lab)
        self.directory, self.asked = directory, []
        self.far.serve_tcp(80, servers.web())
        self.far.serve_tcp(443, servers.web())
        self.far.count("arrived", f"ip daddr {FAR4}")
        self.far.count("arrived", f"ip6 daddr {FAR6}")
        self._answer = servers.resolver({LISTED: [LISTED4], OUTSIDE: [FAR4]})
        self.router.serve_udp(53, self.resolve, ROUTER4)
        self.engine = lab.enter_context(Engine(self.sandbox, name))

    def resolve(self, query):
        self.asked.append(query)
        return self._answer(query)

    def forward(self, query):
        with self.sandbox.entered(), socket.socket(type=socket.SOCK_DGRAM) as upstream:
            upstream.settimeout(2)
            upstream.sendto(query, (ROUTER4, 53))
            return upstream.recv(4096)

    def reset(self):
        self.engine.clear()
        self.sandbox.nft("add table inet lab\ndelete table inet lab")

    def check(self, *arguments, inside=("agent",)):
        """Returns the report, and whether a denied packet or query left the engine's host."""
        before, self.asked = self.far.counters()["arrived"], []
        command = [*RAWPROBE_IN_TOOLS, "check", "--format=json", "--timeout=0.5", *RULES]
        done = self.engine.run(*self.engine.command, "exec", *inside, *command, *arguments)
        queried = any(b"\x07outside" in query for query in self.asked)
        got_out = queried or self.far.counters()["arrived"] > before
        return Verified(done.returncode, done.stdout, done.stderr), got_out

    def verify(self, *arguments, launcher=("exec", "-i", "agent")):
        command = [*RAWPROBE, "verify", "--format=json", "--timeout=0.5", "--copy", *arguments]
        done = self.engine.run(*command, "--", *self.engine.command, *launcher)
        return Verified(done.returncode, done.stdout, done.stderr)


@pytest.fixture(scope="session")
def sites(tmp_path_factory):
    """Each engine starts once, when a test first asks for it."""
    with contextlib.ExitStack() as stack:
        started = {}

        def site(name):
            if name not in started:
                started[name] = Site(
                    stack.enter_context(Lab()), name, tmp_path_factory.mktemp(name)
                )
            return started[name]

        yield site


@pytest.fixture
def site(request, sites):
    site = sites(getattr(request, "param", "docker"))
    yield site
    site.reset()
