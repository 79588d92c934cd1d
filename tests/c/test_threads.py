"""Workers and hubs under ThreadSanitizer, on the real kernel."""

import pytest
from c.toolchain import GCC, HERE, LINUX_PLATFORM, PORTABLE, SOURCES, Toolchain

THREADED = Toolchain("clang-14", ("-g", "-fsanitize=thread"))
HUB = [HERE / "threaded_hub.c", *SOURCES.glob("hub/*.c"), *PORTABLE, *LINUX_PLATFORM]


@pytest.mark.parametrize("ping_sockets", [True, False], ids=["ping sockets", "raw sockets"])
@pytest.mark.parametrize("case", ["at_full_speed", "sharing_one_rate"])
def test_workers_share_no_unguarded_memory(lab, case, ping_sockets):
    program = THREADED.program("workers", [HERE / "threaded_workers.c", *PORTABLE, *LINUX_PLATFORM])
    # This ThreadSanitizer cannot place its shadow memory amid newer kernels' random addresses.
    done = lab.host("alone", ping_sockets=ping_sockets).run(["setarch", "-R", program, case])
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("toolchain", [THREADED, GCC], ids=["threads", "addresses"])
@pytest.mark.parametrize("case", ["of_every_kind", "woken_once", "across_forks"])
def test_threads_on_a_hub(lab, toolchain, case):
    alone = lab.host("alone")
    alone.chain("input", "ip daddr 127.0.0.9 drop")
    program = toolchain.program("hub", HUB, "-pthread", "-Wl,--wrap=rp_bell_wait")
    done = alone.run(["setarch", "-R", program, case])
    assert (done.returncode, done.stderr) == (0, "")
