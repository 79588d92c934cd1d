"""How many more files this process may open."""

import os
import resource

_LOWEST_USUAL_LIMIT = 256


def _in_use() -> int:
    try:
        # Since Linux 6.2 this is their number, which spares listing them.
        if counted := os.stat("/proc/self/fd").st_size:
            return counted
    except OSError:
        pass
    try:
        return len(os.listdir("/dev/fd")) - 1
    except OSError:
        # An underestimate is safe: whoever runs out waits for a descriptor or reports an error.
        return 3


def spare_descriptors() -> int:
    try:
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    except (OSError, ValueError):
        limit = _LOWEST_USUAL_LIMIT
    return 1 << 20 if limit == resource.RLIM_INFINITY else max(0, limit - _in_use())


def kept_back(spare: int) -> int:
    """How many of the spare descriptors are left to the rest of the program."""
    return min(128, spare // 8)
