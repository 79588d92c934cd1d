"""Process limits that a command may lift for itself, and a library call may not."""

import resource
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

_ENOUGH_DESCRIPTORS = 16384


@contextmanager
def more_descriptors() -> Iterator[None]:
    """Each TCP connect in flight holds a descriptor, and the usual soft limit is 1,024.

    The limit is put back, because a program that uses `select` breaks under a higher one.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    is_unlimited = hard == resource.RLIM_INFINITY
    wanted = _ENOUGH_DESCRIPTORS if is_unlimited else min(hard, _ENOUGH_DESCRIPTORS)
    with ExitStack() as undo:
        if soft != resource.RLIM_INFINITY and soft < wanted:
            with suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                undo.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        yield
