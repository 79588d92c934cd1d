"""Which network this thread is on."""

import os
import sys
import threading


def network_namespace() -> object:
    """Equal for threads whose sockets are interchangeable. Each Linux thread can enter its own."""
    if sys.platform == "linux":
        try:
            return os.readlink("/proc/thread-self/ns/net")
        except OSError:
            return threading.get_ident()
    return None
