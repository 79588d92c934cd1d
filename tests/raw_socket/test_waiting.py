"""Timeouts, Ctrl-C, closing, cancellation, and sharing a socket."""

import asyncio
import errno
import inspect
import itertools
import select
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from raw_socket.support import EXPERIMENT, PATIENCE, open_descriptors, payloads, wait_until

import rawprobe
from rawprobe import aio

HOME = "127.0.0.1"


@pytest.fixture(autouse=True)
def _on_a_quiet_host_with_nothing_left_open(shared):
    with shared.void.entered():
        before = open_descriptors()
        yield
        assert open_descriptors() == before


@pytest.fixture
def blocking():
    with rawprobe.RawSocket(socket.AF_INET, EXPERIMENT) as sock:
        yield sock


@pytest.fixture
def awaited():
    with aio.RawSocket(socket.AF_INET, EXPERIMENT) as sock:
        yield sock


def is_waiting(thread):
    frame = sys._current_frames().get(thread.ident)
    return frame is not None and frame.f_code.co_name in ("_wait", "select")


def once_this_thread_waits(action):
    waiter = threading.current_thread()
    helper = threading.Thread(target=lambda: (wait_until(lambda: is_waiting(waiter)), action()))
    helper.start()
    return helper


async def started(coroutine):
    task = asyncio.ensure_future(coroutine)
    for _ in range(5):
        await asyncio.sleep(0)
    assert not task.done()
    return task


def test_every_receive_can_time_out(shared, open_on):
    sock = open_on(shared.void, socket.AF_INET, EXPERIMENT)
    began = time.monotonic()
    with pytest.raises(TimeoutError, match=r"nothing was received in 0\.06 s"):
        sock.recv(timeout=0.06)
    assert sock.recv_many(8, timeout=0.06) == []
    assert time.monotonic() - began >= 0.12
    assert sock.recv_many(timeout=0) == []


def test_a_packet_ends_a_wait(shared, open_on, blocking):
    sock = open_on(shared.void, socket.AF_INET, EXPERIMENT)
    helper = once_this_thread_waits(lambda: blocking.send(b"late", HOME))
    assert sock.recv().payload == b"late"
    helper.join()


def test_a_close_from_another_thread_ends_a_wait(shared, open_on):
    sock = open_on(shared.void, socket.AF_INET, EXPERIMENT)
    helper = once_this_thread_waits(sock.close)
    with pytest.raises(OSError, match="the raw socket is closed"):
        sock.recv()
    helper.join()


def test_a_closed_socket_says_so(shared, open_on):
    sock = open_on(shared.void, socket.AF_INET, EXPERIMENT)
    sock.close()
    sock.close()
    assert (sock.closed, sock.fileno()) == (True, -1)
    for call in (
        sock.recv,
        sock.recv_many,
        lambda: sock.send(b"x", HOME),
        lambda: sock.send_many([]),
        lambda: sock.getsockopt(socket.IPPROTO_IP, socket.IP_TTL),
        lambda: sock.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, 1),
        lambda: sock.dropped,
    ):
        with pytest.raises(OSError, match="the raw socket is closed") as caught:
            call()
        assert caught.value.errno == errno.EBADF


def test_a_close_from_a_callback(shared, open_on):
    sock = open_on(shared.void, socket.AF_INET, EXPERIMENT)
    with pytest.raises(OSError, match="the raw socket is closed"):
        sock.send(b"x", HOME, before_send=sock.close)


def test_ctrl_c_ends_a_wait_even_if_another_thread_takes_it(blocking):
    helper = once_this_thread_waits(lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        blocking.recv()
    helper.join()
    blocking.send(b"still works", HOME)
    assert payloads(blocking, 1) == [b"still works"]


def test_no_blocking_wait_is_long_enough_to_delay_ctrl_c(blocking, monkeypatch):
    milliseconds = []

    class Poller:
        def register(self, *_):
            pass

        def poll(self, timeout):
            milliseconds.append(timeout)
            raise KeyboardInterrupt

    monkeypatch.setattr(select, "poll", Poller)
    with pytest.raises(KeyboardInterrupt):
        blocking.recv()
    assert 0 < milliseconds[0] <= 100


def test_threads_share_a_socket_and_each_packet_is_read_once(blocking):
    seen = []

    def read():
        for packet in blocking:
            seen.append(int.from_bytes(packet.payload))

    def write(first):
        return blocking.send_many((n.to_bytes(2), HOME) for n in range(first, 200, 2))

    with ThreadPoolExecutor(5) as pool, blocking:
        readers = [pool.submit(read) for _ in range(3)]
        assert list(pool.map(write, [0, 1])) == [100, 100]
        wait_until(lambda: len(seen) >= 200)
    assert ([reader.result() for reader in readers], sorted(seen)) == ([None] * 3, [*range(200)])


def test_a_close_ends_a_long_send_and_its_descriptor_is_not_used_again(blocking):
    with ThreadPoolExecutor(1) as pool, rawprobe.RawSocket(4, EXPERIMENT) as witness:
        sending = pool.submit(blocking.send_many, itertools.repeat((b"x", HOME), 2_000_000))
        witness.recv(PATIENCE)
        number = blocking.fileno()
        blocking.close()
        with rawprobe.RawSocket(4, EXPERIMENT + 1) as heir:
            assert heir.fileno() == number
            with pytest.raises(OSError, match="the raw socket is closed"):
                sending.result()
            assert heir.recv_many(timeout=0) == []


def test_tasks_share_a_socket_until_it_is_closed(awaited):
    seen = []

    async def read():
        async for packet in awaited:
            seen.append(packet.payload[0])
            if len(seen) == 100:
                awaited.close()

    async def main():
        async with awaited, asyncio.timeout(PATIENCE):
            readers = [await started(read()) for _ in range(3)]
            for number in range(100):
                await awaited.send(bytes([number]), HOME)
            await asyncio.gather(*readers)

    asyncio.run(main())
    assert sorted(seen) == [*range(100)]


@pytest.mark.parametrize("turns", range(6))
def test_cancelling_leaks_nothing_and_loses_no_packet(awaited, blocking, turns):
    async def main():
        before = open_descriptors()
        task = await started(awaited.recv(PATIENCE))
        blocking.send(b"kept", HOME)
        for _ in range(turns):
            await asyncio.sleep(0)
        was_cancelled = task.cancel()
        await asyncio.wait([task])
        assert open_descriptors() == before
        assert len(asyncio.get_running_loop()._selector.get_map()) == 1
        return await awaited.recv(PATIENCE) if was_cancelled else task.result()

    assert asyncio.run(main()).payload == b"kept"


def test_a_busy_socket_does_not_starve_other_tasks(awaited):
    async def drain():
        for _ in range(100):
            await awaited.recv(PATIENCE)

    async def main():
        sending = await started(awaited.send_many(itertools.repeat((b"x", HOME), 2_000_000)))
        sending.cancel()
        await (await started(drain()))
        assert sending.cancelled()

    asyncio.run(main())


def test_no_python_runs_per_packet(shared, open_on):
    sock = open_on(shared.void, socket.AF_INET, EXPERIMENT, checksum_offset=0)

    def calls_for(count):
        messages, events = [(bytearray(2), f"127.0.0.{1 + n}") for n in range(count)], []
        sys.setprofile(lambda _frame, event, _argument: events.append(event))
        try:
            sock.send_many(messages)
            received = sock.recv_many(64, PATIENCE)
        finally:
            sys.setprofile(None)
        assert len(received) == count
        return events.count("call")

    calls_for(1)
    assert calls_for(64) < calls_for(2) + 30


def test_a_batch_is_one_system_call(shared):
    program = """
from rawprobe import RawSocket
with RawSocket(4, 253) as sock:
    sock.send_many([(b"x", "127.0.0.1")] * 128)
    sock.recv_many(128, 10)
"""
    strace = ["strace", "-e", "trace=/^(send|recv)", "-e", "verbose=none"]
    lines = shared.void.run([*strace, sys.executable, "-c", program]).stderr.splitlines()
    assert [(line.partition("(")[0], line.split()[-1]) for line in lines[:-1]] == [
        ("sendmmsg", "64"),
        ("sendmmsg", "64"),
        ("recvmmsg", "128"),
    ]


@pytest.mark.parametrize("name", ["send", "send_many", "recv", "recv_many"])
def test_the_two_classes_take_the_same_arguments(name):
    one, other = (getattr(module.RawSocket, name) for module in (rawprobe, aio))
    assert inspect.signature(one) == inspect.signature(other)
