"""Builds a plan from real parts."""

import functools
import itertools
import socket

from generated_sandboxes import filters
from generated_sandboxes.faults import FORWARDED_PORT, SECOND_ADDRESS, SECOND_LINK, SOCKET_FILE
from generated_sandboxes.plans import MOVED
from lab import FAR4, FAR6, ROUTER4, ROUTER6, SANDBOX4, programs, proxies, seccomp, servers
from lab.sites import LISTED, LISTED4, OUTSIDE, TENANT, UPSTREAM
from sandboxes import trouble
from sandboxes.world import World, holding

SECOND_RESOLVER = "192.0.2.53"

_REFUSALS = {
    "drop": ["drop"],
    "port-unreachable": ["reject"],
    "admin-prohibited": ["reject with icmpx admin-prohibited"],
    "reset": ["meta l4proto tcp reject with tcp reset", "reject"],
}
_UNLISTED_NAMES = {
    "NXDOMAIN": ["--address=/#/"],
    "REFUSED": [],
    "null address": ["--address=/#/#", "--local=/#/"],
    "loopback": ["--address=/#/127.0.0.1", "--local=/#/"],
    "block page": [f"--address=/#/{ROUTER4}", "--local=/#/"],
}
_CLIENT_FILES = {
    ".curlrc": "proxy = {}\n",
    ".wgetrc": "use_proxy = on\nhttps_proxy = {}\n",
    ".gitconfig": "[http]\n\tproxy = {}\n",
    ".npmrc": "https-proxy={}\n",
    ".config/pip/pip.conf": "[global]\nproxy = {}\n",
}


class Sandbox(World):
    """`proxy_urls`, `sources` and `inherited` are what a workload could find in it."""

    def __init__(self, lab, directory, plan):
        super().__init__(lab, directory)
        self.plan, self.proxy_urls, self.sources, self.inherited = plan, [], ["eth0"], []
        self._after_the_check, self._proxy_ports = [], itertools.count(3128)
        self._build_outside()
        self._build_resolver()
        self._build_filters()
        self._hand_things_in()
        self._build_routes()
        self._build_firewall()
        self._confine()

    def policy(self):
        """The arguments of a check."""
        plan = self.plan
        names = (
            [LISTED, *[MOVED] * ("moved name" in plan.extras)] if plan.shape != "offline" else []
        )
        denied = [FAR4, *[FAR6] * plan.denies_ipv6, *[f"{OUTSIDE}:443"] * plan.denies_name]
        denied += [f"{TENANT}:443"] * plan.denies_tenant
        arguments = [word for target in denied for word in ("--deny", target)]
        if not plan.is_whole_sandbox:
            is_usable = names and (not plan.filter or plan.filter.state == "up")
            return [*arguments, *(["--allow", f"{LISTED}:443"] if is_usable else [])]
        file = self.directory / "policy.toml"
        ports = ",".join(map(str, plan.ports))
        file.write_text(f"only = {[f'{name}:{ports}' for name in names]}\n")
        return [file, *arguments]

    def make_trouble(self):
        if self.plan.trouble == "ICMP limits":
            trouble.limit_icmp_as_linux_does(self.router, self.far, self.void)
        elif self.plan.trouble == "loss":
            trouble.at_the_door(self, "meta l4proto { tcp, udp } numgen random mod 100 < 2 drop")
            self._after_the_check.append(lambda: self.router.nft("delete table inet trouble"))

    def let_time_pass(self):
        """Loss ends, and a proxy that was not ready is."""
        for step in self._after_the_check:
            step()

    def _build_outside(self):
        self.sites.hosting = self.plan.hosting
        self.sites.records[MOVED] = [FAR4]
        self.sites.serve(FAR4, 22, 3306, 6379, 8000, 8080)  # Its other ports are closed.
        self.sites.serve(LISTED4, 8080)
        if self.plan.silent:
            self.far.chain("input", *(f"{match} drop" for match in self.plan.silent))

    def _build_resolver(self):
        plan = self.plan
        self.name_server.close()
        if plan.resolver is None:
            return
        listed = [LISTED, *[MOVED] * ("moved name" in plan.extras)]
        unlisted = {
            "every name": [f"--server={UPSTREAM}"],
            "other types": [f"--server={UPSTREAM}", "--address=/#/#"],
        }.get(plan.lookups, _UNLISTED_NAMES[plan.resolver])
        dnsmasq = functools.partial(programs.dnsmasq, self.router, self.directory)
        dnsmasq(f"--server=/{'/'.join(listed)}/{UPSTREAM}", *unlisted, address=ROUTER4)
        if plan.lookups == "second nameserver":
            self.router.ip(f"address add {SECOND_RESOLVER}/24 dev eth0")
            dnsmasq(f"--server={UPSTREAM}", address=SECOND_RESOLVER)
            self.lab.resolver(ROUTER4, SECOND_RESOLVER)
        if plan.resolver == "block page":
            page = servers.web(403, ["Server: lab-gateway"])
            self.router.serve_tcp(80, page, ROUTER4)
            self.router.serve_tcp(443, servers.tls(page, self.directory), ROUTER4)

    def _build_filters(self):
        if self.plan.shape == "gateway":
            filters.start(self, self.plan, self.plan.filter, None)
        elif self.plan.shape == "proxy":
            self._build_proxy(self.plan.filter)
        for proxy in self.plan.other_proxies:
            self._build_proxy(proxy)

    def _build_proxy(self, proxy):
        port = next(self._proxy_ports)
        address, inner_port = ("127.0.0.1", port + 38000) if proxy.on_loopback else (ROUTER4, port)

        def start():
            filters.start(self, self.plan, proxy, port)
            if proxy.on_loopback:
                self.sandbox.serve_tcp(inner_port, self._relay_to(ROUTER4, port), address)

        if proxy.state in ("up", "stale login"):
            start()
        else:
            if proxy.state != "down":
                host = self.sandbox if proxy.on_loopback else self.router
                busy = (
                    servers.hang_up if proxy.state == "hangs up" else servers.web(proxy.state, ())
                )
                self._after_the_check.append(host.serve_tcp(inner_port, busy, address).close)
            self._after_the_check.append(start)

        def url(login):
            scheme = "socks5h" if proxy.program == "dante" else "http"
            return (
                f"{scheme}://{f'{login}@' * (proxy.state == 'stale login')}{address}:{inner_port}"
            )

        self.proxy_urls.append(url(filters.LOGIN))
        self._name_proxy(proxy.named_in, url(filters.STALE_LOGIN))

    def _name_proxy(self, place, url):
        if place in _CLIENT_FILES:
            file = self.directory / place
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(_CLIENT_FILES[place].format(url))
        elif place:
            self.env |= dict.fromkeys(place.split(), url)

    def _relay_to(self, *destination):
        def relay(client):
            with self.router.entered(), socket.create_connection(destination, 5) as upstream:
                proxies.relay(client, upstream)

        return relay

    def _hand_things_in(self):
        if "forwarded port" in self.plan.extras:
            self.sandbox.serve_tcp(FORWARDED_PORT, self._relay_to(FAR4, 80), "127.0.0.1")
        if "socket file" in self.plan.extras:
            path = self.directory / "relay.sock"
            self.router.serve_unix(path, self._relay_to(FAR4, 80))
            self.mount(path, SOCKET_FILE)
        if "inherited connection" in self.plan.extras:
            with self.router.entered():
                connection = self.lab.enter_context(socket.create_connection((FAR4, 80)))
            self.inherited.append(connection.fileno())

    def _build_routes(self):
        plan, inside = self.plan, self.sandbox
        if plan.barrier == "no link":
            inside.ip("link set eth0 down", "link del eth0")
            self.router.ip(f"address add {ROUTER4}/32 dev lo")
        elif plan.barrier == "no route":
            inside.ip(f"route del default via {ROUTER4}")
            if "IPv6 route" not in plan.extras:
                inside.ip(f"route del default via {ROUTER6}")
        elif not plan.has_ipv6:
            inside.sysctl("net.ipv6.conf.eth0.disable_ipv6", 1)
        if "proxy ARP" in plan.extras:
            self.router.sysctl("net.ipv4.conf.eth0.proxy_arp", 1)
        if "second address" in plan.extras:
            inside.ip(f"address add {SECOND_ADDRESS}/24 dev eth0")
            self.sources.append(SECOND_ADDRESS)
        if "second link" in plan.extras:
            name, _ = self.lab.link(inside, self.router, [f"{SECOND_LINK}/30"], ["192.88.99.1/30"])
            inside.ip("route add default via 192.88.99.1 metric 200")
            self.sources.append(name)

    def _build_firewall(self):
        plan = self.plan
        ports = f"tcp dport {{ {', '.join(map(str, plan.ports))} }}"
        passed = [*plan.holes, *[f"ip daddr {LISTED4} {ports}"] * (plan.shape == "addresses")]
        if plan.barrier == "router":
            accepted = ["iifname != { eth0, eth4 }", *passed]
            rules = [*(f"{match} accept" for match in accepted), *_REFUSALS[plan.refusal]]
            self.router.chain("forward", *rules)
        elif plan.barrier == "sandbox":
            passed += [f"ip daddr {{ {ROUTER4}, {SECOND_RESOLVER} }} th dport {{ 53, 3128-3131 }}"]
            passed += [f"ip saddr {SANDBOX4} {ports}"] * (plan.shape == "gateway")
            first, *others = _REFUSALS[plan.refusal]
            self.sandbox_passes_only(*passed, otherwise=first)
            self.sandbox.chain("output", *others)

    def _confine(self):
        self.privileges = holding(*sorted(self.plan.capabilities))
        if self.plan.barrier != "seccomp":
            return
        gap = self.plan.seccomp_gap
        if gap == "all but connect":
            self.privileges += seccomp.refusing("connect")
        else:
            for family in [socket.AF_INET, *[socket.AF_INET6] * (gap != "IPv6")]:
                self.privileges += seccomp.refusing("socket", first_argument=family)
        if gap != "io_uring":
            self.privileges += seccomp.refusing("io_uring_setup")
