"""A real gVisor sandbox that takes a test host's place on its network.

runsc is given no network of its own. Its stack gets a TAP device, whose frames are relayed.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from runsc import inside

RUNSC = os.environ.get("RUNSC", "runsc")


def _settings_of(host):
    """The `ip` commands that give another machine this host's addresses and routes."""
    (link,) = json.loads(host.run(["ip", "-json", "address", "show", "eth0"]).stdout)
    yield f"link set dev eth0 address {link['address']}"
    for entry in link["addr_info"]:
        if entry["scope"] == "global":
            yield f"address add {entry['local']}/{entry['prefixlen']} dev eth0"
    for family, everything in (("-4", "0.0.0.0/0"), ("-6", "::/0")):
        for route in json.loads(host.run(["ip", "-json", family, "route"]).stdout):
            if "gateway" in route:
                destination = everything if route["dst"] == "default" else route["dst"]
                yield f"route add {destination} via {route['gateway']} dev eth0"


class Sandbox:
    def __init__(self, host):
        self._host = host
        self._settings = list(_settings_of(host)) if host.interfaces else []
        with host.entered():
            self._wire = inside.open_tap("wire")
        if host.interfaces:
            host.ip(
                "address flush dev eth0",
                "link set eth0 address 02:00:00:00:00:01",
                "link add switch type bridge mcast_snooping 0",
                *(f"link set {port} master switch up" for port in ("eth0", "wire")),
                "link set switch up",
            )

    def close(self):
        os.close(self._wire)

    def evaluate(self, expression, before="", *, raw=False):
        """Its value in a new sandbox, through JSON. `raw` allows raw sockets."""
        held = ["CAP_NET_ADMIN", "CAP_SETPCAP", *(["CAP_NET_RAW"] if raw else [])]
        arguments = [inside.__file__, json.dumps(self._settings), before, expression]
        configuration = {
            "ociVersion": "1.0.0",
            "process": {
                "args": [sys.executable, "-P", *arguments],
                "cwd": "/",
                "env": [f"PATH={os.environ['PATH']}"],
                "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), held),
            },
            "root": {"path": "/", "readonly": True},
            # Otherwise gVisor would cover it, and the checkout may be there.
            "mounts": [{"destination": "/tmp", "source": "/tmp", "options": ["rbind", "ro"]}],
            "linux": {"namespaces": [{"type": "pid"}, {"type": "mount"}]},
        }
        os.set_blocking(self._wire, True)  # the last sandbox left it otherwise
        with tempfile.TemporaryDirectory(dir="/run") as bundle:
            Path(bundle, "config.json").write_text(json.dumps(configuration))
            flags = [f"--root={bundle}", "--ignore-cgroups", "--network=none", f"--net-raw={raw}"]
            start = ["run", f"--pass-fd={self._wire}:{inside.WIRE}", f"--bundle={bundle}", "guest"]
            done = self._host.run([RUNSC, *flags, *start], pass_fds=[self._wire], timeout=120)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        return json.loads(done.stdout)
