"""How many more files this process may open."""

import os
import resource

_LOWEST_USUAL_LIMIT = 256


def spare_descriptors() -> int:
    try:
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    except (OSError, ValueError):
        limit = _LOWEST_USUAL_LIMIT
    if limit == resource.RLIM_INFINITY:
        return 1 << 20
    try:
        in_use = len(os.listdir("/dev/fd")) - 1
    except OSError:
        # An underestimate is safe: whoever runs out waits for a descriptor or reports an error.
        in_use = 3
    return max(0, limit - in_use)
