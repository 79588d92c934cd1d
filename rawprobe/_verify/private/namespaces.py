"""Linux's namespaces and mounts. Run as a script, it starts a command on the simulated host.

It imports nothing of rawprobe's, so that the script starts quickly.
"""

import contextlib
import ctypes
import os
import pwd
import signal
import sys
import warnings  # noqa: F401  execvp imports it, and sudo's caller may not be able to read it.
from collections.abc import Iterator

MOUNTS, USERS, PROCESSES, NETWORK = 0x20000, 0x10000000, 0x20000000, 0x40000000
BIND, NO_PROGRAMS = 0x1000, 0xE  # the latter is nosuid, nodev and noexec
_DETACH = 2
_CANNOT_RUN = 127

_libc = ctypes.CDLL(None, use_errno=True)


def _call(function: str, *arguments: object) -> None:
    if getattr(_libc, function)(*arguments) != 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{function}: {os.strerror(number)}")


def unshare(kinds: int) -> None:
    _call("unshare", kinds)


def enter(namespace: int) -> None:
    _call("setns", namespace, 0)


def mount(source: str, target: str, kind: str = "", flags: int = 0) -> None:
    names = map(os.fsencode, (source, target, kind))
    _call("mount", *names, ctypes.c_ulong(flags), None)


def unmount(target: str) -> None:
    _call("umount2", os.fsencode(target), _DETACH)


def open_network() -> int:
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


@contextlib.contextmanager
def visiting(network: int) -> Iterator[None]:
    """Sockets that are made meanwhile stay in that namespace."""
    home = open_network()
    try:
        enter(network)
        try:
            yield
        finally:
            enter(home)
    finally:
        os.close(home)


def _write(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)


def _map_identities(process: int) -> None:
    """Root maps every ID to itself. Anyone else may map only their own."""
    for name, own in (("uid_map", os.geteuid()), ("gid_map", os.getegid())):
        with open(f"/proc/self/{name}") as known:
            every = "".join(f"{first} {first} {size}\n" for first, _, size in map(str.split, known))
        try:
            _write(f"/proc/{process}/{name}", every)
        except PermissionError:
            _write(f"/proc/{process}/setgroups", "deny")
            _write(f"/proc/{process}/{name}", f"{own} {own} 1")


def map_identities_after_unshare() -> tuple[int, int]:
    """Only a process that stays outside a user namespace can give it many IDs. Returns that
    process, and a descriptor to close once this one has moved. Its exit status is an errno."""
    parent, (moved, moving) = os.getpid(), os.pipe()
    if helper := os.fork():
        os.close(moved)
        return helper, moving
    try:
        os.close(moving)
        os.read(moved, 1)
        _map_identities(parent)
    except OSError as error:
        os._exit(error.errno or 1)
    finally:
        os._exit(0)


def _become_sudos_caller() -> None:
    if os.geteuid() != 0 or not (uid := int(os.environ.pop("SUDO_UID", "0"))):
        return
    gid = int(os.environ.pop("SUDO_GID", uid))
    try:
        user = pwd.getpwuid(uid)
    except KeyError:
        os.setgroups([])
    else:
        os.initgroups(user.pw_name, gid)
        os.environ.update(HOME=user.pw_dir, USER=user.pw_name, LOGNAME=user.pw_name)
    if os.path.isdir(runtime := f"/run/user/{uid}"):
        os.environ.setdefault("XDG_RUNTIME_DIR", runtime)
    os.setgid(gid)
    os.setuid(uid)


def _become(command: list[str], variables: list[str]) -> None:
    for word in variables:
        name, is_set, value = word.partition("=")
        if is_set:
            os.environ[name] = value
        else:
            os.environ.pop(name, None)
    _become_sudos_caller()
    # Python ignores these, and an ignored signal stays so across exec.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execvp(command[0], command)


def _run_on_host(first_process: str, words: list[str]) -> int:
    """`words` are NAME=VALUE to set a variable or NAME to unset it, then --, then a command."""
    split, folder = words.index("--"), os.getcwd()
    paths = (f"/proc/{first_process}/ns/{kind}" for kind in ("user", "mnt", "net", "pid"))
    for namespace in [os.open(path, os.O_RDONLY) for path in paths]:
        enter(namespace)
    os.chdir(folder)
    # Only a child is in the process namespace, whose end ends all that the launcher has started.
    if not (child := os.fork()):
        _become(words[split + 1 :], words[:split])
    # Signals go to the whole group, and the launcher is to have its time to obey.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    os.close(0)
    os.close(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    try:
        os._exit(_run_on_host(sys.argv[1], sys.argv[2:]))
    except OSError as error:
        print(f"cannot start it in the private internet: {error}", file=sys.stderr)
        sys.exit(_CANNOT_RUN)
