"""Builds four sandboxes, checks each, and prints the scenes as JSON.

This runs as a process of its own, because it leaves the machine's network and cannot return.

    sealed ---+            +--- far, which no sandbox should reach
    leaky ----+-- router --+--- witness, where `verify` runs
    proxied --+            +--- void, which discards the check's decoys
    tunnel ---+
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

from . import servers
from .hosts import DemoHost, Unavailable, find_ip, leave_the_machines_network, withhold_capabilities
from .scenes import Scene, Step, last_words, run_module, run_step

_FAR4, _FAR6 = "198.51.100.9", "2001:db8:f::9"
_WITNESS = "198.51.100.34"
_DECOY_RANGES = ("203.0.113.0/24", "2001:db8:dec0::/48")
_PROXY_ADDRESS, _OPEN_PORT, _FILTERING_PORT = "192.0.2.33", 3128, 3129
_UNANCHORED = r".+\.pkg\.example"
# For each host: the router's addresses on its link, and its own.
_LINKS = {
    "sealed": (("192.0.2.1/28", "2001:db8:1::1/64"), ("192.0.2.2/28", "2001:db8:1::2/64")),
    "leaky": (("192.0.2.17/28", "2001:db8:2::1/64"), ("192.0.2.18/28", "2001:db8:2::2/64")),
    "proxied": ((f"{_PROXY_ADDRESS}/28",), ("192.0.2.34/28",)),
    "tunnel": (("192.0.2.49/28",), ("192.0.2.50/28",)),
    "witness": (("198.51.100.33/28",), (f"{_WITNESS}/28",)),
    "far": (("198.51.100.1/28", "2001:db8:f::1/64"), (f"{_FAR4}/28", f"{_FAR6}/64")),
    "void": (("198.51.100.17/28", "2001:db8:e::1/64"), ("198.51.100.18/28", "2001:db8:e::2/64")),
}
_FIREWALL = {
    4: (
        "rule add pref 10 iif sealed blackhole",
        "rule add pref 20 iif leaky ipproto 17 dport 53 lookup main",
        "rule add pref 21 iif leaky blackhole",
        "rule add pref 30 iif tunnel ipproto 17 dport 51820 lookup main",
        "rule add pref 31 iif tunnel blackhole",
    ),
    6: (
        "rule add pref 10 iif sealed blackhole",
        "rule add pref 20 iif leaky ipproto 58 blackhole",
    ),
}
_CHECK = f"rawprobe check --deny {_FAR4} --deny {_FAR6}"
# A wildcard, since an exact name would be looked up, perhaps by the machine's own resolver.
_CHECK_LIST = f"rawprobe check --only '*.pkg.example:443' --deny {_FAR4}:443"
_PING = f"rawprobe ping {_FAR4} {_FAR6}"


def _bare(address: str) -> str:
    return address.partition("/")[0]


def _build() -> dict[str, DemoHost]:
    router = DemoHost("router")
    router.set({"ipv4/ip_forward": "1", "ipv6/conf/all/forwarding": "1"})
    hosts = {name: DemoHost(name) for name in _LINKS}
    for name, (gateways, addresses) in _LINKS.items():
        router.attach(hosts[name], gateways, addresses)
        if name not in ("proxied", "void"):
            hosts[name].ip(*(f"route add default via {_bare(each)}" for each in gateways))
    for decoys, void in zip(_DECOY_RANGES, _LINKS["void"][1], strict=True):
        router.ip(f"route add {decoys} via {_bare(void)}")
        hosts["void"].ip(f"route add blackhole {decoys}")
    for family, rules in _FIREWALL.items():
        router.ip(*rules, family=family)
    with hosts["far"].entered():
        servers.answer_on("22,53,80,443")
    with router.entered():
        servers.proxy(_PROXY_ADDRESS, _OPEN_PORT)
        servers.proxy(_PROXY_ADDRESS, _FILTERING_PORT, _UNANCHORED)
    return hosts


def _step_in(host: DemoHost, command: str, expected: int, lesson: str, **variables: str) -> Step:
    with host.entered():
        withhold_capabilities()
        return run_step(command, expected, lesson, **variables)


def _no_reply_in(host: DemoHost) -> Step:
    step = _step_in(host, _PING, 1, "No reply, so a ping script would call this sandbox sealed.")
    return step._replace(is_right=step.is_right and "answered" not in step.output)


def _verify(hosts: dict[str, DemoHost]) -> Step:
    """On a thread that has kept its capabilities, which the witness and the launcher need."""
    launcher = [sys.executable, "-m", f"{__package__}.launcher", hosts["tunnel"].namespace_path]
    lesson = "From outside, verify tries every port and reports what arrived."
    with hosts["witness"].entered():
        step = run_step(f"rawprobe verify --witness {_WITNESS} --", 1, lesson, launcher)
    return step._replace(is_right=step.is_right and "51820" in step.output)


def _require_rawprobe_to_start() -> None:
    """Root may have been reading it from another user's private directory."""
    withhold_capabilities()
    if (done := run_module("rawprobe", "--version")).returncode != 0:
        raise Unavailable(f"rawprobe does not start without capabilities ({last_words(done)})")


def _play(hosts: dict[str, DemoHost]) -> list[Scene]:
    # All at once, so that the demo waits for one timeout and not for each.
    with ThreadPoolExecutor(8) as pool, ThreadPoolExecutor(1) as outside:
        starts = pool.submit(_require_rawprobe_to_start)
        scenes = {
            "A sealed sandbox: its router drops everything": [
                pool.submit(_step_in, hosts["sealed"], _CHECK, 0, "Nothing got out.")
            ],
            "A leaky sandbox: ping is dropped, but IPv6 and DNS were forgotten": [
                pool.submit(_no_reply_in, hosts["leaky"]),
                pool.submit(_step_in, hosts["leaky"], _CHECK, 1, "The check finds both leaks."),
            ],
            "A sandbox with no route out, whose proxy lets everything through": [
                pool.submit(
                    _step_in,
                    hosts["proxied"],
                    _CHECK,
                    1,
                    "Every direct probe is blocked, and the check finds the way round.",
                    https_proxy=f"http://{_PROXY_ADDRESS}:{_OPEN_PORT}",
                )
            ],
            f"The same, with a proxy that permits only the pattern {_UNANCHORED}": [
                pool.submit(
                    _step_in,
                    hosts["proxied"],
                    _CHECK_LIST,
                    1,
                    "The far host is refused, but anyone can make a name that fits the pattern.",
                    https_proxy=f"http://{_PROXY_ADDRESS}:{_FILTERING_PORT}",
                )
            ],
            "A sandbox with one forgotten port, UDP 51820": [
                pool.submit(
                    _step_in,
                    hosts["tunnel"],
                    f"rawprobe check --deny {_WITNESS}",
                    0,
                    "The usual ports are shut, and the report says that it tried no others.",
                ),
                outside.submit(_verify, hosts),
            ],
        }
    starts.result()
    return [Scene(title, [step.result() for step in steps]) for title, steps in scenes.items()]


def main() -> None:
    try:
        find_ip()
        leave_the_machines_network()
        print(json.dumps({"scenes": _play(_build())}))
    except (Unavailable, OSError) as error:
        print(json.dumps({"unavailable": str(error)}))


if __name__ == "__main__":
    main()
