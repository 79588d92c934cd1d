"""Test hosts made of network namespaces, veth pairs and nftables. See docs/contributing.md."""

from . import proxies, seal, seccomp, servers
from .host import RAWPROBE, Host
from .network import (
    DECOYS4,
    DECOYS6,
    FAR4,
    FAR6,
    FAR_RANGE,
    ROUTER4,
    ROUTER6,
    SANDBOX4,
    SANDBOX6,
    Lab,
    Network,
)

__all__ = [
    "DECOYS4",
    "DECOYS6",
    "FAR4",
    "FAR6",
    "FAR_RANGE",
    "RAWPROBE",
    "ROUTER4",
    "ROUTER6",
    "SANDBOX4",
    "SANDBOX6",
    "Host",
    "Lab",
    "Network",
    "proxies",
    "seal",
    "seccomp",
    "servers",
]
