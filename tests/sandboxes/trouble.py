"""Ordinary trouble on a scene's network: limiters, loss and delay. And curl, to show what is so."""

import contextlib
import ipaddress
import queue
import socket
import threading
import time

from lab import DECOYS4, DECOYS6, FAR_RANGE

SYN = "tcp flags & (syn | ack) == syn"
NOT_DISCOVERY = "meta l4proto { tcp, udp, icmp }", "icmpv6 type { echo-request, echo-reply }"

_FAR = list(map(ipaddress.ip_network, [FAR_RANGE, DECOYS4, "2001:db8:f::/64", DECOYS6]))
_EVERY_PROTOCOL, _SOL_PACKET, _VNET_HEADER, _VNET_SIZE = 3, 263, 15, 10
_DELAYED = "02:00:00:00:00:42"


def at_the_door(scene, *rules):
    """For what the sandbox sends, before the router filters or redirects it."""
    lines = [
        "add table inet trouble",
        "add chain inet trouble door { type filter hook prerouting priority -150; }",
        *(f"add rule inet trouble door iifname eth0 {rule}" for rule in rules),
    ]
    scene.router.nft("\n".join(lines))


def limit_rate(scene, rate, burst=5, match=SYN, action="drop"):
    at_the_door(scene, f"{match} limit rate over {rate}/second burst {burst} packets {action}")


def limit_connections(scene, most, action="drop"):
    at_the_door(scene, f"{SYN} ct count over {most} {action}")


def lose(scene, percent):
    """That share of the packets in each direction."""
    rules = [f"{match} numgen random mod 100 < {percent} drop" for match in NOT_DISCOVERY]
    at_the_door(scene, *rules)
    scene.sandbox.chain("input", *(f"iifname eth0 {rule}" for rule in rules))


def limit_icmp_as_linux_does(*hosts):
    for host in hosts:
        host.sysctl("net.ipv4.icmp_ratemask", 6168)
        host.sysctl("net.ipv6.icmp.ratemask", "0-1,3-127")


def _is_from_far(frame):
    source = {b"\x08\x00": frame[26:30], b"\x86\xdd": frame[22:38]}.get(frame[12:14])
    return bool(source) and any(ipaddress.ip_address(source) in network for network in _FAR)


def delay_replies(scene, seconds):
    """Not every kernel has netem. So the sandbox drops packets from afar, and gets a copy of
    each later, from a link address that marks it."""
    with scene.router.entered():
        tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    # The header carries over that a checksum is still to be filled in.
    tap.setsockopt(_SOL_PACKET, _VNET_HEADER, 1)
    tap.bind(("eth0", _EVERY_PROTOCOL))
    tap.settimeout(0.05)
    line, closing, mark = (
        queue.SimpleQueue(),
        threading.Event(),
        bytes.fromhex(_DELAYED.replace(":", "")),
    )

    def take():
        while not closing.is_set():
            with contextlib.suppress(TimeoutError):
                data = tap.recv(70000)
                if _is_from_far(data[_VNET_SIZE:]):
                    marked = data[: _VNET_SIZE + 6] + mark + data[_VNET_SIZE + 12 :]
                    line.put((time.monotonic() + seconds, marked))
        line.put(None)

    def give():
        while (held := line.get()) and not closing.wait(held[0] - time.monotonic()):
            tap.send(held[1])

    scene.lab.enter_context(tap)
    for thread in (threading.Thread(target=take), threading.Thread(target=give)):
        thread.start()
        scene.lab.callback(thread.join)
    scene.lab.callback(closing.set)
    sources = [f"{'ip' if each.version == 4 else 'ip6'} saddr {each}" for each in _FAR]
    scene.sandbox.chain("prerouting", *(f"{s} ether saddr != {_DELAYED} drop" for s in sources))


def curl(scene, url, *options, seconds=10):
    """The HTTP status that the sandbox gets, or "000"."""
    command = ["curl", "-sg", "-m", seconds, "-o", "/dev/null", "-w", "%{http_code}", *options, url]
    return scene.sandbox.run(command).stdout
