"""Restarts this process in namespaces that have no way to the machine's network."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from rawprobe._policy.client_files import proxies_in_files

RESOLVER_FILE = Path("/run/lab/resolv.conf")
DEFAULT_RESOLVER = "nameserver 127.0.0.1\n"

_OUTER_NAMESPACE = "RAWPROBE_LAB_OUTER_NAMESPACE"
_TOOLS = ("unshare", "mount", "setpriv", "ip", "nft")

# An empty /run hides nscd and systemd-resolved, which would look names up on our behalf.
# The shell stays as process 1, to reap orphans and so that signals to pytest act as usual.
_SET_UP = f"""
resolver=$(readlink -m /etc/resolv.conf)
mount -n -t tmpfs none /run
mkdir {RESOLVER_FILE.parent}
case $resolver in /run/*) mkdir -p "${{resolver%/*}}"; touch "$resolver" ;; esac
printf '{DEFAULT_RESOLVER}' >{RESOLVER_FILE}
mount -n --bind {RESOLVER_FILE} "$resolver"
if [ -e /etc/nsswitch.conf ]; then
    {{ sed /^hosts:/d /etc/nsswitch.conf; echo 'hosts: files dns'; }} >/run/lab/nsswitch.conf
    mount -n --bind /run/lab/nsswitch.conf /etc/nsswitch.conf
fi
ip link set lo up
trap : INT
"$@"
exit
"""


class SealError(Exception):
    pass


def _namespace():
    return os.readlink("/proc/self/ns/net")


def _points_outside(variable):
    return variable.lower().endswith(("_proxy", "-proxy")) or variable.startswith("KUBERNETES_")


def _files_with_proxies():
    """A check would ask the machine's own proxy, if ~/.curlrc or the like named it."""
    return sorted({proxy.path for proxy in proxies_in_files()})


def was_entered():
    return _OUTER_NAMESPACE in os.environ


def restart_inside():
    if sys.platform != "linux":
        raise SealError("they need Linux network namespaces")
    env = {name: value for name, value in os.environ.items() if not _points_outside(name)}
    env["PATH"] = f"{env.get('PATH', os.defpath)}:/usr/sbin:/sbin"
    env[_OUTER_NAMESPACE] = _namespace()
    # pytest names its temporary directory after the user, and in there everyone is root.
    env["LOGNAME"] = f"uid{os.geteuid()}"
    if missing := [tool for tool in _TOOLS if not shutil.which(tool, path=env["PATH"])]:
        raise SealError(f"{', '.join(missing)} not found; `make test` sets everything up")

    namespaces = ["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    hiding = [f"mount -n --bind /dev/null {shlex.quote(path)}" for path in _files_with_proxies()]
    set_up = "\n".join([*hiding, _SET_UP])
    as_mapped_root = ["--user", "--map-root-user"]
    # Root in a container may lack CAP_SYS_ADMIN and still be allowed a user namespace.
    for user in ([], as_mapped_root) if os.geteuid() == 0 else (as_mapped_root,):
        sealed = ["unshare", *user, *namespaces, "sh", "-ec", set_up, "sealed"]
        trial = subprocess.run([*sealed, "true"], env=env, capture_output=True, text=True)
        if trial.returncode == 0:
            os.execvpe("unshare", [*sealed, sys.executable, *sys.orig_argv[1:]], env)
    raise SealError(
        f"no namespaces to seal them in ({trial.stderr.strip()}); "
        "run as root, or allow unprivileged user namespaces"
    )


def verify():
    """Looks at the kernel's state, since anyone can set the variable that `was_entered` reads."""
    if _namespace() == os.environ[_OUTER_NAMESPACE]:
        raise SealError("this is still the machine's network namespace")
    if not (RESOLVER_FILE.exists() and RESOLVER_FILE.samefile("/etc/resolv.conf")):
        raise SealError("the machine's resolver file is in view")
    links = subprocess.check_output(["ip", "-brief", "link", "show", "up"], text=True)
    if others := {line.split()[0] for line in links.splitlines()} - {"lo"}:
        raise SealError(f"interfaces other than loopback are up: {', '.join(sorted(others))}")
    if variables := sorted(filter(_points_outside, os.environ)):
        raise SealError(f"{', '.join(variables)} still set")
    if files := _files_with_proxies():
        raise SealError(f"{', '.join(files)} still in view, naming a proxy")
