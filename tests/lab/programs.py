"""Real programs, as `scripts/fetch-programs` unpacks them, started on test hosts."""

import json
import os
import shutil
import sysconfig
import time
from pathlib import Path

FOLDER = Path(__file__).parents[2] / ".programs"
ROOT = FOLDER.resolve() / "root"
_BINARIES = [
    *(ROOT / folder for folder in ("usr/sbin", "usr/bin", "usr/lib/postgresql/15/bin")),
    FOLDER.resolve() / "npm/node_modules/.bin",
    FOLDER.resolve() / "pypi/bin",
]


def path(name):
    for folder in _BINARIES:
        if (folder / name).exists():
            return folder / name
    if installed := shutil.which(name):
        return Path(installed)
    raise FileNotFoundError(f"{name} is not in {FOLDER}; `make programs` fetches it")


def environment():
    """With which they find their libraries and each other."""
    libraries = ROOT / "usr/lib" / sysconfig.get_config_var("MULTIARCH")
    return {
        "LD_LIBRARY_PATH": str(libraries),
        "PATH": os.pathsep.join([os.environ["PATH"], *map(str, _BINARIES)]),
    }


def run(host, name, *arguments, env=None, **options):
    return host.run([path(name), *arguments], env=environment() | (env or {}), **options)


def resolving_by(directory, nameserver):
    """A `wrapper` that gives a program another resolver than `Lab.resolver`."""
    if nameserver is None:
        return []
    file = directory / f"resolv-{nameserver}.conf"
    file.write_text(f"nameserver {nameserver}\n")
    script = 'mount --bind "$0" /etc/resolv.conf; exec "$@"'
    return ["unshare", "--mount", "sh", "-ec", script, file]


def start(host, directory, name, *arguments, tcp=None, udp=None, address="*", wrapper=(), env=None):
    """Returns once it listens on that port. Its output goes to a file in `directory`.

    It gets a process namespace of its own, so that its children end with it.
    """
    log = directory / f"{name}-{tcp or udp}.log"
    wrapper = ["unshare", "--pid", "--fork", "--kill-child", *wrapper]
    with log.open("w") as output:
        process = host.popen(
            [path(name), *arguments],
            wrapper=wrapper,
            env=environment() | (env or {}),
            stdout=output,
            stderr=output,
        )
    listing = ["ss", "-Hln", "-t" if tcp else "-u", f"src {address}:{tcp or udp}"]
    deadline, pause = time.monotonic() + 90, 0.01
    while not host.run(listing).stdout:
        assert process.poll() is None, f"{name} ended:\n{log.read_text()}"
        assert time.monotonic() < deadline, f"{name} does not listen:\n{log.read_text()}"
        time.sleep(pause := min(pause * 1.5, 0.3))
    return process


def squid(host, directory, rules, *, nameserver, port=3128):
    """`rules` are lines of squid.conf, such as ACLs and `http_access`."""
    directory.chmod(0o755)
    config = directory / f"squid-{port}.conf"
    config.write_text(f"""
        http_port {port}
        visible_hostname proxy.example
        pid_filename none
        pinger_enable off
        cache deny all
        cache_log /dev/null
        access_log none
        netdb_filename none
        hosts_file none
        dns_nameservers {nameserver}
        mime_table /dev/null
        icon_directory /dev/shm
        error_directory /dev/shm/errors
        err_page_stylesheet /dev/null
        unlinkd_program /bin/true
        logfile_daemon /bin/true
        {rules}
    """)
    # It keeps shared memory under fixed names, and reads its pages as another user.
    errors = ROOT / "usr/share/squid-langpack/templates"
    script = 'mount -t tmpfs none /dev/shm; cp -r "$0" /dev/shm/errors; exec "$@"'
    private = ["unshare", "--mount", "sh", "-ec", script, errors]
    return start(host, directory, "squid", "-N", "-d1", "-f", config, tcp=port, wrapper=private)


def tinyproxy(host, directory, settings="", *, allowed=None, port=8888, nameserver=None):
    """`allowed` are extended regular expressions for host names; with None it filters nothing.

    `settings` are lines of tinyproxy.conf.
    """
    if allowed is not None:
        patterns = directory / f"tinyproxy-{port}.filter"
        patterns.write_text("".join(f"{pattern}\n" for pattern in allowed))
        settings += f'\nFilter "{patterns}"\nFilterType ere\nFilterDefaultDeny Yes'
    config = directory / f"tinyproxy-{port}.conf"
    config.write_text(f"Port {port}\nListen 0.0.0.0\nLogLevel Connect\n{settings}\n")
    wrapper = resolving_by(directory, nameserver)
    return start(host, directory, "tinyproxy", "-d", "-c", config, tcp=port, wrapper=wrapper)


def dante(host, directory, rules, *, external="eth1", port=1080, nameserver=None):
    """`rules` are `socks pass` and `socks block` lines.

    `external` is the interface that it dials from; the lab's router has the far host on eth1.
    """
    config = directory / f"danted-{port}.conf"
    config.write_text(f"""
        logoutput: stderr
        internal: 0.0.0.0 port = {port}
        external: {external}
        user.privileged: root
        user.unprivileged: root
        clientmethod: none
        socksmethod: none
        client pass {{ from: 0/0 to: 0/0 }}
        {rules}
    """)
    pid_file = directory / f"danted-{port}.pid"
    wrapper = resolving_by(directory, nameserver)
    return start(host, directory, "danted", "-f", config, "-p", pid_file, tcp=port, wrapper=wrapper)


def mitmproxy(host, directory, addon, *arguments, port=8080, nameserver=None):
    """`addon` is Python source. It connects only when it has something to send."""
    script = directory / f"addon_{port}.py"
    script.write_text(addon)
    settings = ["--set", f"confdir={directory}", "--set", "connection_strategy=lazy"]
    fixed = ["-q", "-k", "--listen-host", "0.0.0.0", "-p", port, "-s", script, *settings]
    wrapper = resolving_by(directory, nameserver)
    return start(host, directory, "mitmdump", *fixed, *arguments, tcp=port, wrapper=wrapper)


def pasta(host, inside, *arguments):
    """Gives the host `inside` an IPv4 network, by way of the sockets of `host`."""
    with open(inside.namespace_path) as namespace:
        joined = ["--runas", "0", "--netns-only", "--netns", f"/proc/self/fd/{namespace.fileno()}"]
        argv = [path("pasta"), "-q", "-f", "--config-net", "-4", *arguments, *joined]
        process = host.popen(argv, pass_fds=[namespace.fileno()])
    deadline = time.monotonic() + 30
    while "default" not in inside.ip("route show"):
        assert process.poll() is None, f"pasta ended:\n{process.stderr.read()}"
        assert time.monotonic() < deadline, "pasta sets no route"
        time.sleep(0.02)
    return process


def srt_settings(directory, allowed, denied=(), **network):
    """Writes a settings file that lets the command write in `directory`, and returns its path."""
    file = directory / "srt-settings.json"
    settings = {
        "network": {"allowedDomains": list(allowed), "deniedDomains": list(denied), **network},
        "filesystem": {"denyRead": [], "allowWrite": [str(directory)], "denyWrite": []},
    }
    file.write_text(json.dumps(settings))
    return file


def srt_launcher(settings):
    """The words that run their further arguments inside srt.

    Its proxy dials from the host that it is started on, and resolves by `Lab.resolver`.
    """
    return [*_at_home(settings.parent), str(path("srt")), "--settings", str(settings), "--"]


# srt starts its relays, on ports 3128 and 1080, beside the command and does not wait for them.
_AFTER_RELAYS = """
for _ in $(seq 500); do
    [ "$(grep -cE ':(0C38|0438) 0+:0000 0A' /proc/net/tcp)" = 2 ] && exec "$@"
    sleep 0.02
done
echo "srt's relays do not listen" >&2; exit 99
"""


def srt(settings):
    """The same, once its proxy can be reached; a `wrapper` for `Host.run`."""
    return [*srt_launcher(settings), "sh", "-c", _AFTER_RELAYS, "sh"]


def codex_sandbox(directory):
    """A `wrapper` for Codex's sandbox, which permits no network."""
    return [*_at_home(directory), str(path("codex")), "sandbox", "--"]


def _at_home(directory):
    """Both put files in the home and working directories, which must not be the user's."""
    variables = environment() | {"HOME": directory}
    return ["env", "-C", str(directory), *(f"{name}={value}" for name, value in variables.items())]


def dnsmasq(host, directory, *arguments, address):
    """Listens on one address of the host, and knows only what `arguments` tell it."""
    fixed = ["-k", "-C", "/dev/null", "--no-resolv", "--no-hosts", "--bind-interfaces"]
    fixed += ["--pid-file=", "--user=root", "--group=", "--log-facility=-"]
    fixed += [f"--listen-address={address}"]
    return start(host, directory, "dnsmasq", *fixed, *arguments, udp=53, address=address)
