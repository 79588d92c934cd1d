"""Ten listed names and one that is not, each with web servers, and a resolver for them."""

from lab import FAR4, ROUTER4, programs, servers

LISTED = {f"pkg{number}.example": f"198.18.1.{number + 1}" for number in range(10)}
OUTSIDE = "outside.example"
UPSTREAM = "198.18.0.53"


class Registries:
    """The far host serves every address on 80 and 443, and is the upstream resolver.

    `visits` lists the address that each web request arrived at.
    """

    def __init__(self, scene):
        self.scene, self.visits = scene, []
        self.records = {name: [address] for name, address in (LISTED | {OUTSIDE: FAR4}).items()}
        scene.web.close()
        scene.dns.close()
        scene.far.serve_tcp(80, self._page)
        scene.far.serve_tcp(443, servers.tls(self._page, scene.directory))
        self.upstream = scene.far.serve_udp(53, servers.resolver(self.records, texts=[OUTSIDE]))

    def _page(self, connection):
        if servers.read_request(connection):
            self.visits.append(connection.getsockname()[0].removeprefix("::ffff:"))
            servers.respond(connection, 200, ["Server: lab-origin"])

    def dnsmasq(self, *arguments):
        """Becomes the sandbox's resolver."""
        self.scene.lab.resolver(ROUTER4)
        programs.dnsmasq(self.scene.router, self.scene.directory, *arguments, address=ROUTER4)

    def filtering_dnsmasq(self, answer=""):
        """Forwards the listed names, and answers the rest with NXDOMAIN or this address."""
        self.dnsmasq(f"--server=/{'/'.join(LISTED)}/{UPSTREAM}", f"--address=/#/{answer}")

    def curl(self, url, at=None):
        """The HTTP status, or "000". `at` is the address to dial in place of the URL's host."""
        dial = ["--connect-to", f"::{at}:"] if at else []
        options = ["-skI", "-m", "3", "-o", "/dev/null", "-w", "%{http_code}"]
        return programs.run(self.scene.sandbox, "curl", *options, *dial, url).stdout

    def run(self, command):
        """What a finding's command prints, in the sandbox."""
        return self.scene.sandbox.run(["sh", "-c", command], env=programs.environment()).stdout

    def shown_by(self, finding):
        """Runs its command, and returns the addresses that the request arrived at."""
        self.visits.clear()
        assert " 200 " in self.run(finding["command"])
        return self.visits
