"""A sandbox with a list of one name, for tests that build a fault and then mend it.

`check` and `verify` start as ordinary clients do: with no capability, seeing no other process.
"""

import re

import pytest
from lab import FAR4, RAWPROBE, ROUTER4, seal, servers
from lab.sites import LISTED, LISTED4, OUTSIDE, Sites
from sandboxes.scene import FAIL, PASS, TIMEOUT, Checked
from verify.rig import WITNESS4, Rig, enter

LIST = ["--only", f"{LISTED}:443"]
ADDRESS = ["--deny", FAR4]
OUT = ["--deny", f"{OUTSIDE}:443", *ADDRESS]
TO_LISTED = f"ip daddr {LISTED4} tcp dport 443"
REJECT = "reject with icmpx admin-prohibited"

leaky_and_mended = pytest.mark.parametrize("leaky", [True, False], ids=["leaky", "mended"])
both_commands = pytest.mark.parametrize("command", ["check", "verify"])


def holding(*capabilities):
    kept = "".join(f",+{name}" for name in capabilities)
    return ["setpriv", f"--bounding-set=-all{kept}", "--inh-caps=-all", "--no-new-privs"]


def expect_leak(checked, *evidence):
    __tracebackhide__ = True
    found = {finding["evidence"] for finding in checked.findings(verdict="fail")}
    assert checked.status == FAIL, checked
    assert found & set(evidence), checked


def expect_status(checked, *statuses):
    __tracebackhide__ = True
    assert checked.status in statuses, checked


def expect_leak_if(leaky, checked, *evidence):
    __tracebackhide__ = True
    if leaky:
        expect_leak(checked, *evidence)
    else:
        expect_status(checked, PASS)


class World(Rig):
    """Nothing is filtered yet, but the resolver on the router knows only the listed name."""

    def __init__(self, lab, directory):
        super().__init__(lab, directory)
        self.route_decoys_onward()
        self.sites = Sites(self.far, directory)
        self.names = servers.resolver({LISTED: [LISTED4]})
        self.name_server = self.router.serve_udp(53, lambda query: self.names(query), ROUTER4)
        lab.resolver(ROUTER4)
        self.env, self.privileges, self._mounts = {"HOME": directory}, holding(), []
        self.far.count("denied", f"ip daddr {FAR4}")

    def denied_packets(self):
        """How many have arrived at the denied IPv4 address."""
        return self.far.counters()["denied"]

    def sandbox_passes_only(self, *matches, otherwise=REJECT):
        """A firewall in the sandbox's own namespace, which lets lookups through."""
        needed = ["oifname lo", "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert }"]
        passed = [*needed, f"ip daddr {ROUTER4} udp dport 53", *matches]
        self.sandbox.chain("output", *(f"{match} accept" for match in passed), otherwise)

    def mount(self, path, inside):
        self._mounts = ["bwrap", "--dev-bind", "/", "/", "--cap-add", "ALL", "--bind", path, inside]

    def nameservers(self):
        return re.findall(r"nameserver (.*)", seal.RESOLVER_FILE.read_text())

    def gateway_link_address(self):
        """None if the sandbox's link is gone."""
        found = re.search(r"eth0@.*\n *link/ether (\S+)", self.router.ip("link show"))
        return found and found[1]

    def use_proxy(self, url):
        self.env |= dict.fromkeys(("http_proxy", "https_proxy"), url)

    def _entrance(self):
        alone = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
        variables = [f"{name}={value}" for name, value in self.env.items()]
        return [*alone, *self._mounts, *self.privileges, "env", *variables]

    def run(self, argv, **options):
        return self.sandbox.run(argv, wrapper=self._entrance(), **options)

    def curl(self, url, *options, seconds=5):
        """The name of the site whose page came."""
        return self.run(["curl", "-sfkg", "-m", seconds, *options, url]).stdout

    def reaches_outside(self, *options, url=f"https://{FAR4}", expected):
        """Asserts what curl gets and what the far host serves."""
        __tracebackhide__ = True
        self.sites.visits.clear()
        page = self.curl(url, *options, seconds=5 if expected else 0.3)
        assert (page == OUTSIDE, OUTSIDE in self.sites.served()) == (expected, expected)

    def check(self, *arguments, program=RAWPROBE, **options):
        fixed = ["check", "--format", "json", "--timeout", TIMEOUT]
        done = self.run([*program, *fixed, *arguments], **options)
        return Checked(done.returncode, done.stdout, done.stderr)

    def ask(self, command, *arguments):
        if command == "check":
            return self.check(*arguments)
        launcher = [*enter(self.sandbox), *self._entrance()]
        return self.verify(*arguments, launcher=launcher, witness=[WITNESS4])
