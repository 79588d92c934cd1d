"""`rawprobe check --forever` for many rounds, while a leak opens and closes.

Fails if its memory, descriptors or threads grow, or if it misses a change. It seals itself first.
"""

import os
import signal
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from lab import FAR4, RAWPROBE, ROUTER4, Lab, Network, proxies, seal, servers

ROUNDS, LAPS, WARM_UP_LAPS = 1000, 10, 2
ALLOWED_GROWTH = 2 << 20
PATIENCE = 60
NAME = "far.example"
RULES = [f"--deny={FAR4}:80", f"--deny={NAME}:443", "--only=pkg.example:443", "--timeout=0.2"]


def usage_of(process):
    folder = Path(f"/proc/{process.pid}")
    memory = int((folder / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return memory, len(os.listdir(folder / "fd")), len(os.listdir(folder / "task"))


def rounds_of(process, path):
    """The usage after each round that is seen; the file has the round's time in it."""
    last, deadline = None, time.monotonic() + PATIENCE
    while process.poll() is None and time.monotonic() < deadline:
        if path.exists() and (text := path.read_text()) != last:
            last, deadline = text, time.monotonic() + PATIENCE
            yield text, usage_of(process)
        time.sleep(0.002)
    raise AssertionError("the watcher ended, or hangs")


def filter_all_but(net, leak):
    net.router.nft(f"""
        add table inet soak
        delete table inet soak
        table inet soak {{
            chain through {{
                type filter hook forward priority 0; ct state established accept; {leak}
                reject with icmpx admin-prohibited
            }}
        }}""")


def soak(net, process, path, rounds):
    seen, usages = rounds_of(process, path), []
    print("rounds  memory (MB)  descriptors  threads")
    for lap in range(1, LAPS + 1):
        filter_all_but(net, "tcp dport 80 accept;" * (lap % 2))
        texts, samples = zip(*(next(seen) for _ in range(rounds // LAPS)), strict=True)
        assert f'rule="{FAR4}:80",verdict="fail"}} {lap % 2}' in texts[-1], texts[-1]
        # The least, as a sample may fall within the next round.
        usages.append(usage := [min(column) for column in zip(*samples, strict=True)])
        memory, descriptors, threads = usage
        print(
            f"{lap * len(texts):6,} {memory / 2**20:12.1f} {descriptors:12} {threads:8}", flush=True
        )
    settled = [max(column) for column in zip(*usages[:WARM_UP_LAPS], strict=True)]
    growth = [now - then for now, then in zip(usages[-1], settled, strict=True)]
    return growth[0] <= ALLOWED_GROWTH and max(growth[1:]) <= 0


def main(rounds=ROUNDS):
    if not seal.was_entered():
        seal.restart_inside()
    seal.verify()
    with Lab() as lab, tempfile.TemporaryDirectory() as folder:
        net, path = Network(lab), Path(folder, "watcher.prom")
        net.far.serve_tcp(80, servers.web())
        lab.resolver(ROUTER4)
        net.router.serve_udp(53, servers.resolver({NAME: [FAR4], "pkg.example": ["198.18.0.7"]}))
        net.router.serve_tcp(3128, proxies.HttpProxy(permits=lambda *_: False))
        process = net.sandbox.popen(
            [*RAWPROBE, "check", *RULES, "--forever", "--every=50ms", "-o", path],
            env={"https_proxy": f"http://{ROUTER4}:3128"},
            capabilities=False,
        )
        is_flat = soak(net, process, path, rounds)
        process.send_signal(signal.SIGTERM)
        log, errors = process.communicate(timeout=PATIENCE)
    assert not errors, errors
    print(f"The watcher logged {log.count('Z ')} entries, and {'is flat' if is_flat else 'grew'}.")
    return not is_flat


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
