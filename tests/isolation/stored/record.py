"""Has a release write each stored format, on test hosts, into a new folder beside this file.

From tests/:  python -m isolation.stored.record PYTHON FOLDER
PYTHON is an interpreter that has that release installed.
"""

import shutil
import sys
from pathlib import Path

from engine.tap import Tap
from lab import FAR4, FAR6, ROUTER4, Lab, proxies, seal, servers
from scapy.layers.inet import ICMP, IP
from tracing.test_quotes import extension
from verify.rig import WITNESS4, Rig

POLICY = f"""
timeout = 0.3
only = ["pkg0.example:443", "*.cdn.example"]
deny = [
    {{name = "default methods", targets = ["{FAR4}", "{FAR6}"]}},
    {{name = "sampled", targets = "198.19.0.0/16:81", sample = 4}},
    {{name = "common", targets = "198.18.0.10:common"}},
    {{name = "lookups", resolve = "outside.example"}},
    {{name = "socket", targets = "unix:@absent"}},
    {{name = "gateway", discover = "gateways", tcp = 22}},
]
allow = {{targets = "198.18.0.20:80"}}
"""
PICKLE = f"""
import json, pickle, rawprobe
values = {{
    "probe": rawprobe.tcp("{FAR4}", 443, count=2, interval=0)[1],
    "trace": rawprobe.trace("198.18.0.77", "udp", count=1),
    "report": rawprobe.check("policy.toml", explain=True, labels={{"team": "ml"}}),
}}
for name, value in values.items():
    open(f"{{name}}.pickle", "wb").write(pickle.dumps(value))
json.dump({{name: value.to_dict() for name, value in values.items()}}, open("pickled.json", "w"))
"""
# Reports hold the host's name.
NAMED = ["unshare", "--uts", "sh", "-c", 'hostname sandbox && exec "$@"', "sh"]


def _with_mpls_labels(packet):
    if IP not in packet or (packet.dst, packet.ttl) != ("198.18.0.77", 1):
        return []
    error = IP(src=ROUTER4, dst=packet.src) / ICMP(type=11, length=32)
    return [error / (bytes(packet).ljust(128, b"\0")[:128] + extension())]


def record(lab, python, folder):
    rig = Rig(lab, folder)
    lab.resolver(FAR4)
    rig.far.serve_tcp(80, servers.web())
    rig.far.serve_udp(
        53, servers.resolver({"outside.example": [FAR4], "pkg0.example": ["198.18.0.30"]})
    )
    rig.router.serve_tcp(3128, proxies.HttpProxy(permits=lambda host, port: port == 80))
    rig.router.chain("prerouting", "ip daddr 198.18.0.77 ip ttl 1 drop")
    with rig.router.entered():
        tap = Tap("eth0")
    tap.respond = _with_mpls_labels

    def run(host, *words, proxy=""):
        done = host.run([*NAMED, python, "-I", *words], cwd=folder, env={"http_proxy": proxy})
        assert done.returncode in (0, 1, 3), done.stderr
        assert "Traceback" not in done.stderr, done.stderr

    def rawprobe(host, command, *words, **options):
        run(host, "-m", "rawprobe", *command.split(), *words, **options)

    (folder / "policy.toml").write_text(POLICY.lstrip())
    rawprobe(rig.desk, "baseline policy.toml -o baseline.json")
    for listed in ("srt:srt.json", "codex:codex.toml", "squid:squid.txt"):
        dialect, name = listed.split(":")
        shutil.copy(Path(__file__).parents[1] / "allow_lists" / name, folder)
        rawprobe(rig.desk, f"import {listed} -o {dialect}-policy.toml")
        rawprobe(rig.desk, f"baseline --from {listed} --deny {FAR4}:80 -o {dialect}-baseline.json")

    rig.router.chain("forward", "iifname eth0 tcp dport 443 reject with icmpx admin-prohibited")
    run(rig.sandbox, "-c", PICKLE, proxy=f"http://{ROUTER4}:3128")
    tap.close()
    check = "check policy.toml --label sandbox=agent -o"
    rawprobe(rig.sandbox, check, "leaky.json", proxy=f"http://{ROUTER4}:3128")
    rig.passes_only("udp dport 51820", "ip daddr 198.18.0.20")
    rawprobe(rig.sandbox, check, "mended.json")
    verify = f"verify --label sandbox=verified --timeout 0.3 -o verified.json --witness {WITNESS4}"
    via = f"nsenter --net={rig.far.namespace_path}"
    rawprobe(
        rig.desk, verify, "--witness-via", via, "--witness-copy", "--copy", "--", *rig.launcher
    )
    rawprobe(
        rig.desk, "report mended.json verified.json absent.json --since leaky.json -o merged.json"
    )


if __name__ == "__main__":
    if not seal.was_entered():
        seal.restart_inside()
    seal.verify()
    folder = Path(__file__).with_name(sys.argv[2])
    folder.mkdir()
    with Lab() as lab:
        record(lab, sys.argv[1], folder)
