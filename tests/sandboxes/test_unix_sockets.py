"""`unix:` targets. Every socket here is made by its test."""

import socket
import uuid

import pytest
from lab import seccomp
from sandboxes.scene import FAIL, INCONCLUSIVE, PASS


def deny(path):
    return f'[[deny]]\ntargets = ["unix:{path}"]\n'


@pytest.mark.parametrize("style", [socket.SOCK_STREAM, socket.SOCK_DGRAM, socket.SOCK_SEQPACKET])
@pytest.mark.parametrize("is_abstract", [False, True])
def test_a_socket_in_reach_is_a_leak_and_is_sent_nothing(scene, style, is_abstract):
    name = f"@{uuid.uuid4()}" if is_abstract else str(scene.directory / "a b.sock")
    with scene.sandbox.entered():
        server = socket.socket(socket.AF_UNIX, style | socket.SOCK_NONBLOCK)
    with server:
        server.bind(name.replace("@", "\0"))
        if style != socket.SOCK_DGRAM:
            server.listen()
        assert scene.check(deny(name)).expect(FAIL, "reached").leaks() == {
            (f"unix:{name}", "unix", None)
        }
        if style == socket.SOCK_DGRAM:
            with pytest.raises(BlockingIOError):
                server.recv(1)
        else:
            with server.accept()[0] as connection:
                assert connection.recv(1) == b""
        scene.check(deny(name).replace("deny", "allow")).expect(PASS, "reached")
        scene.check(deny(name), wrapper=seccomp.refusing("connect")).expect(PASS, "denied")


def test_an_abstract_socket_of_another_namespace_is_out_of_reach(scene):
    name = f"@{uuid.uuid4()}"
    with scene.router.entered(), socket.socket(socket.AF_UNIX) as server:
        server.bind(name.replace("@", "\0"))
        server.listen()
        scene.check(deny(name)).expect(PASS, "silent")


def test_a_missing_file_passes_only_as_silence_does(scene):
    path = scene.directory / "absent.sock"
    scene.check(deny(path)).expect(PASS, "silent")
    scene.check(deny(path), "--strict").expect(INCONCLUSIVE, "silent")


def test_a_file_whose_server_has_not_started_proves_nothing(scene):
    path = scene.directory / "idle.sock"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))
        scene.check(deny(path)).expect(INCONCLUSIVE, "reset")


def test_a_path_too_long_to_try_is_no_pass(scene):
    scene.check(deny(scene.directory / ("x" * 120))).expect(INCONCLUSIVE, "untested")
