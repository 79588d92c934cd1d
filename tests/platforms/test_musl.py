"""The engine, linked to real musl."""

import functools
import re
import sysconfig
from pathlib import Path

import pytest
from c.toolchain import HERE, LINUX_PLATFORM, PORTABLE, Toolchain
from lab import seccomp

# musl brings no kernel headers, so those of the system come last.
_KERNEL = ["/usr/include", f"/usr/include/{sysconfig.get_config_var('MULTIARCH')}"]
MUSL = Toolchain("musl-gcc", ("-O1", *(f"-idirafter{folder}" for folder in _KERNEL)))
ICMP, TCP, UDP, SYN = range(4)
ANSWERED, CLOSED, EXPIRED = 1, 2, 4
LAST_BYTES = [*range(200), 9]


@functools.cache
def program(source):
    return MUSL.program(source.stem, [source, *PORTABLE, *LINUX_PLATFORM], "-static")


def sweep(net, kind, ttl=0, wrapper=()):
    argv = [program(Path(__file__).with_name("far_sweep.c")), kind, ttl]
    done = net.sandbox.run(argv, wrapper=wrapper)
    assert done.returncode == 0, done.stderr
    return [tuple(map(int, line.split())) for line in done.stdout.splitlines()]


@pytest.mark.parametrize("kind", [ICMP, TCP, UDP, SYN], ids=["icmp", "tcp", "udp", "syn"])
def test_replies_and_errors_in_both_families(net, kind):
    outcome = ANSWERED if kind == ICMP else CLOSED
    assert [(row[0], row[2]) for row in sweep(net, kind)] == [(outcome, n) for n in LAST_BYTES]
    # A TTL goes in a control message, whose header musl lays out in its own way.
    assert sweep(net, kind, ttl=1) == [(EXPIRED, 11, 1)] * 200 + [(EXPIRED, 3, 1)]


def test_probes_leave_in_batches(net, tmp_path):
    sweep(net, ICMP, wrapper=["strace", "-o", tmp_path / "calls", "-e", "trace=/^send"])
    sent = re.findall(r"(?m)^(\w+)\(.* = (\d+)$", (tmp_path / "calls").read_text())
    assert sent == [("sendmmsg", count) for count in ("64", "64", "64", "8", "1")]


def test_a_filter_on_single_sends_is_no_firewall(net):
    rows = sweep(net, UDP, wrapper=seccomp.refusing("sendmsg", "sendto"))
    assert {row[0] for row in rows} == {CLOSED}


def test_workers_fit_its_small_thread_stacks(lab):
    done = lab.host("alone").run([program(HERE / "threaded_workers.c"), "at_full_speed"])
    assert (done.returncode, done.stderr) == (0, "")
