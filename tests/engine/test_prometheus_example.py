"""examples/prometheus_exporter.py, scraped as Prometheus would."""

import signal
import sys
import urllib.request

from engine.support import IPV4, PORT
from lab import FAR4, servers
from project.pages import ROOT
from prometheus_client.parser import text_string_to_metric_families


def test_a_scrape(net):
    net.far.serve_tcp(PORT, servers.hang_up)
    net.sandbox.ip("route add prohibit 198.18.0.13")
    live, endpoint, dead, refused = targets = FAR4, f"{FAR4}:{PORT}", IPV4.dead, "198.18.0.13"
    example = ROOT / "examples/prometheus_exporter.py"
    process = net.sandbox.popen([sys.executable, example, *targets, "--interval", 0.02])
    said = {process.stdout.readline().partition(". ")[0] for _ in range(3)}
    assert said == {f"{live} is up", f"{endpoint} is up", f"{dead} is down"}

    with urllib.request.urlopen("http://127.0.0.1:9427/metrics", timeout=30) as response:
        families = text_string_to_metric_families(response.read().decode())
    found = {
        family.name.removeprefix("rawprobe_"): {s.labels["target"]: s.value for s in family.samples}
        for family in families
    }
    assert found["up"] == {live: 1, endpoint: 1, dead: 0}
    assert found["received"][live] == found["sent"][live] > 0
    assert (found["received"][dead], found["sent"][refused]) == (0, 0)
    assert [target for target, count in found["errors"].items() if count] == [refused]
    assert set(found["rtt_seconds"]) == {live, endpoint}
    process.send_signal(signal.SIGINT)
    assert (process.wait(30), process.stderr.read()) == (0, "")
