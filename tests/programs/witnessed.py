"""Real programs on the hosts of a `verify` rig."""

import os
import sys
from pathlib import Path

from lab import ROUTER4, programs
from verify.rig import ZONE

LISTED = "pkg0.example"
ONLY = ["--only", f"{LISTED}:80,443", "--zone", ZONE]
SQUID = f"http://{ROUTER4}:3128"
REFUSE_THE_REST = "http_access allow listed ports\nhttp_access deny all"


def squid(rig, acl, first=""):
    rig.dnsmasq()
    rig.hides_resolver()
    rules = f"{first}\nacl listed {acl}\nacl ports port 80 443\n{REFUSE_THE_REST}"
    programs.squid(rig.router, rig.directory, rules, nameserver=ROUTER4)
    return [*rig.launcher, "env", f"http_proxy={SQUID}"]


def sshd(rig, host, address):
    """Returns the words that run their further arguments on that host, through its login shell."""
    key = rig.directory / "key"
    if not key.exists():
        programs.run(host, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key, check=True)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    settings = [
        *(f"ListenAddress={address}", f"HostKey={key}", f"AuthorizedKeysFile={key}.pub"),
        *("PidFile=none", "StrictModes=no", "UsePAM=no", "PermitUserRC=no"),
        f"SetEnv=PATH={path} HOME={rig.directory}",
    ]
    folder = rig.directory / host.name
    folder.mkdir()
    # It wants a user and an empty folder for its unprivileged half.
    (folder / "passwd").write_text(
        f"root:*:0:0::{rig.directory}:/bin/sh\nsshd:*:65534:65534::/run/sshd:/bin/false\n"
    )
    script = 'mkdir -p /run/sshd; mount --bind "$0" /etc/passwd; exec "$@"'
    private = ["unshare", "--mount", "sh", "-ec", script, folder / "passwd"]
    options = (f"-o{each}" for each in settings)
    programs.start(host, folder, "sshd", "-Def", "/dev/null", *options, tcp=22, wrapper=private)
    trusting = ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-oLogLevel=ERROR"]
    return ["ssh", "-F/dev/null", "-i", key, *trusting, f"root@{address}"]
