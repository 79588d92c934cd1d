"""Workers under ThreadSanitizer, on the real kernel."""

import pytest
from c.toolchain import HERE, LINUX_PLATFORM, PORTABLE, Toolchain

THREADED = Toolchain("clang-14", ("-g", "-fsanitize=thread"))


@pytest.mark.parametrize("ping_sockets", [True, False], ids=["ping sockets", "raw sockets"])
@pytest.mark.parametrize("case", ["at_full_speed", "sharing_one_rate"])
def test_workers_share_no_unguarded_memory(lab, case, ping_sockets):
    program = THREADED.program("workers", [HERE / "threaded_workers.c", *PORTABLE, *LINUX_PLATFORM])
    # This ThreadSanitizer cannot place its shadow memory amid newer kernels' random addresses.
    done = lab.host("alone", ping_sockets=ping_sockets).run(["setarch", "-R", program, case])
    assert (done.returncode, done.stderr) == (0, "")
