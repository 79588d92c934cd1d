"""Tests of an installed wheel. They use loopback alone and need only pytest.

This folder is copied out of the tree and run on Linux and macOS, with or without privilege, so
it uses nothing else from tests/.
"""

import contextlib
import os
import socket
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest


@pytest.fixture(autouse=True)
def _without_proxies(monkeypatch):
    """A check asks each proxy for the denied targets, and that would leave loopback."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


def _can_open(kind):
    try:
        socket.socket(socket.AF_INET, kind, socket.IPPROTO_ICMP).close()
    except PermissionError:
        return False
    return True


@pytest.fixture(scope="session")
def privileged():
    return _can_open(socket.SOCK_RAW)


@pytest.fixture
def icmp(privileged):
    if not (privileged or _can_open(socket.SOCK_DGRAM)):
        pytest.skip("ping sockets are off, and there is no privilege for raw ones")


def _echo(server):
    while (received := server.recvfrom(2048))[0] != b"stop":
        server.sendto(*received)


@contextlib.contextmanager
def _serving(family, address):
    with contextlib.ExitStack() as stack:

        def bound(kind):
            each = stack.enter_context(socket.socket(family, kind))
            each.bind((address, 0))
            return each

        def unused(kind):
            with bound(kind) as each:
                return each.getsockname()[1]

        try:
            listener = bound(socket.SOCK_STREAM)
        except OSError as error:
            pytest.skip(f"there is no {address} here: {error}")
        listener.listen(128)
        echo, silent = bound(socket.SOCK_DGRAM), bound(socket.SOCK_DGRAM)
        thread = threading.Thread(target=_echo, args=(echo,), daemon=True)
        thread.start()
        stack.callback(thread.join, 10)
        stack.callback(silent.sendto, b"stop", echo.getsockname())
        yield SimpleNamespace(
            address=address,
            spec=f"[{address}]" if ":" in address else address,
            open_tcp=listener.getsockname()[1],
            closed_tcp=unused(socket.SOCK_STREAM),
            echo_udp=echo.getsockname()[1],
            silent_udp=silent.getsockname()[1],
        )


@pytest.fixture(params=["ipv4", "ipv6"])
def loopback(request):
    """An address, and ports there that behave as their names say."""
    where = (socket.AF_INET, "127.0.0.1") if request.param == "ipv4" else (socket.AF_INET6, "::1")
    with _serving(*where) as served:
        yield served


@pytest.fixture
def command():
    def run(*words):
        argv = [sys.executable, "-m", "rawprobe", *map(str, words)]
        return subprocess.run(argv, capture_output=True, text=True, timeout=120)

    return run
