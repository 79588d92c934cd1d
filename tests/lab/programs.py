"""Real programs, as `scripts/fetch-programs` unpacks them, started on test hosts."""

import os
import sysconfig
import time
from pathlib import Path

FOLDER = Path(__file__).parents[2] / ".programs"
ROOT = FOLDER.resolve() / "root"
_BINARIES = [
    *(ROOT / folder for folder in ("usr/sbin", "usr/bin", "usr/lib/postgresql/15/bin")),
    FOLDER.resolve() / "npm/node_modules/.bin",
]


def path(name):
    for folder in _BINARIES:
        if (folder / name).exists():
            return folder / name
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


def start(host, directory, name, *arguments, tcp=None, udp=None, wrapper=(), env=None):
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
    listing = ["ss", "-Hln", "-t" if tcp else "-u", f"sport = :{tcp or udp}"]
    deadline = time.monotonic() + 30
    while not host.run(listing).stdout:
        assert process.poll() is None, f"{name} ended:\n{log.read_text()}"
        assert time.monotonic() < deadline, f"{name} does not listen:\n{log.read_text()}"
        time.sleep(0.02)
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


def dnsmasq(host, directory, *arguments, address):
    """Listens on one address of the host, and knows only what `arguments` tell it."""
    fixed = ["-k", "-C", "/dev/null", "--no-resolv", "--no-hosts", "--bind-interfaces"]
    fixed += ["--pid-file=", "--user=root", "--group=", "--log-facility=-"]
    return start(
        host, directory, "dnsmasq", *fixed, f"--listen-address={address}", *arguments, udp=53
    )
