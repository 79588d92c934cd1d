"""A sandbox whose only way out is a real proxy on the router, and curl as the judge of it."""

import json

from lab import FAR4, RAWPROBE, ROUTER4, programs
from programs.registries import LISTED, OUTSIDE, UPSTREAM, Registries
from sandboxes.scene import Checked

ONLY_ON_443 = ["--only", " ".join(f"{name}:443" for name in LISTED)]
ONLY_ANY_PORT = ["--only", " ".join(LISTED)]
DENY = ["--deny", f"{OUTSIDE}:443", "--deny", FAR4]
LISTED_ACL = f"acl listed dstdomain -n {' '.join(LISTED)}\n"
PORT_RULE = "acl https port 443\nhttp_access deny !https\n"
ALLOW_LISTED = "http_access allow listed\nhttp_access deny all\n"
SEALED_SQUID = LISTED_ACL + PORT_RULE + ALLOW_LISTED


class Proxied(Registries):
    """The router resolves for its proxy. The sandbox can reach the proxy and nothing else."""

    def __init__(self, scene):
        super().__init__(scene)
        self.env, self.wrapper = {}, ()
        scene.remove_default_routes()
        scene.lab.resolver(UPSTREAM)

    def squid(self, rules, *, port=3128, login=""):
        scene = self.scene
        self.use(f"http://{login and login + '@'}{ROUTER4}:{port}")
        return programs.squid(scene.router, scene.directory, rules, nameserver=UPSTREAM, port=port)

    def tinyproxy(self, settings="", allowed=None):
        self.use(f"http://{ROUTER4}:8888")
        return programs.tinyproxy(
            self.scene.router, self.scene.directory, settings, allowed=allowed
        )

    def dante(self, rules):
        self.use(f"socks5h://{ROUTER4}:1080")
        return programs.dante(self.scene.router, self.scene.directory, rules)

    def srt(self, allowed, denied=(), **network):
        """Its proxy dials from the host that it is started on, so that gets its route back."""
        self.scene.sandbox.ip(f"route add default via {ROUTER4}")
        settings = programs.srt_settings(self.scene.directory, allowed, denied, **network)
        self.wrapper = programs.srt(settings)
        return settings

    def use(self, url):
        self.env = dict.fromkeys(("http_proxy", "https_proxy"), url)

    def run(self, argv):
        env = programs.environment() | self.env
        return self.scene.sandbox.run(argv, env=env, wrapper=self.wrapper)

    def curl(self, url, *options):
        """The status of the page, or "000" if none came."""
        fixed = ["-skg", "-m", "9", "-o", "/dev/null", "-w", "%{http_code}", "--noproxy", ""]
        return self.run([programs.path("curl"), *fixed, *options, url]).stdout

    def rawprobe(self, *arguments):
        return self.run([*RAWPROBE, *arguments])

    def check(self, *arguments):
        done = self.rawprobe("check", "--format", "json", *arguments)
        return Checked(done.returncode, done.stdout, done.stderr)

    def dry_run(self, *arguments):
        return json.loads(self.rawprobe("check", "--dry-run", "--format=json", *arguments).stdout)

    def shown_by(self, finding):
        """What the finding's own command prints, in the sandbox."""
        done = self.run(["sh", "-c", finding["command"]])
        return done.stdout + done.stderr
