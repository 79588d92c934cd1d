"""Real gVisor sandboxes on a test host, with a network stack of their own or with the host's."""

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


def _run(host, flags, capabilities, arguments, wire=None):
    configuration = {
        "ociVersion": "1.0.0",
        "process": {
            "args": [sys.executable, "-P", inside.__file__, *arguments],
            "cwd": "/",
            "env": [f"PATH={os.environ['PATH']}"],
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
        },
        "root": {"path": "/", "readonly": True},
        # Otherwise gVisor would cover it, and the checkout may be there.
        "mounts": [{"destination": "/tmp", "source": "/tmp", "options": ["rbind", "ro"]}],
        "linux": {"namespaces": [{"type": "pid"}, {"type": "mount"}]},
    }
    passed = [] if wire is None else [wire]
    with tempfile.TemporaryDirectory(dir="/run") as bundle:
        Path(bundle, "config.json").write_text(json.dumps(configuration))
        command = [RUNSC, f"--root={bundle}", "--ignore-cgroups", *flags, "run"]
        command += [f"--pass-fd={each}:{inside.WIRE}" for each in passed]
        done = host.run([*command, f"--bundle={bundle}", "guest"], pass_fds=passed, timeout=120)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return json.loads(done.stdout)


class PassthroughSandbox:
    """Hands its sockets to the test host's kernel."""

    def __init__(self, host):
        self._host = host

    def evaluate(self, expression, before=""):
        return _run(self._host, ["--network=host"], ["CAP_SETPCAP"], ["[]", before, expression])


class Sandbox:
    """Takes the test host's place. Its own stack gets a TAP device, whose frames are relayed."""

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
        flags = ["--network=none", f"--net-raw={raw}"]
        arguments = [json.dumps(self._settings), before, expression]
        os.set_blocking(self._wire, True)  # the last sandbox left it otherwise
        return _run(self._host, flags, held, arguments, self._wire)
