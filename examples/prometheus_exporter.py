"""Monitors some targets, and serves their figures to Prometheus. It needs prometheus_client.

    python prometheus_exporter.py 198.18.0.0/24 db.example:5432 --port 9427

An address or a name is pinged, and one with a port gets TCP connects.
"""

import argparse
import contextlib
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

import rawprobe

QUANTILES = (0.5, 0.95, 0.99)


class MonitorCollector(Collector):
    """Reads the monitor at each scrape, so a target that is removed leaves no stale series."""

    def __init__(self, monitor: rawprobe.Monitor) -> None:
        self._monitor = monitor

    def collect(self) -> Iterator[Metric]:
        by = ["target"]
        up = GaugeMetricFamily("rawprobe_up", "1 or 0; absent while it is unknown", labels=by)
        sent = CounterMetricFamily("rawprobe_sent", "Probes that left and have ended", labels=by)
        received = CounterMetricFamily("rawprobe_received", "Probes answered", labels=by)
        errors = CounterMetricFamily("rawprobe_errors", "Probes that failed locally", labels=by)
        rtt = GaugeMetricFamily(
            "rawprobe_rtt_seconds", "Round trips of the latest probes", labels=[*by, "quantile"]
        )
        for status in self._monitor.statuses():
            target = [status.target]
            if status.state != "unknown":
                up.add_metric(target, status.state == "up")
            sent.add_metric(target, status.total.sent)
            received.add_metric(target, status.total.received)
            errors.add_metric(target, status.errors)
            for quantile in QUANTILES:
                if (seconds := status.percentile(100 * quantile)) is not None:
                    rtt.add_metric([*target, str(quantile)], seconds)
        yield from (up, sent, received, errors, rtt)


def main() -> None:
    parser = argparse.ArgumentParser(description="Serves ping and TCP figures to Prometheus.")
    parser.add_argument("targets", nargs="+")
    parser.add_argument("--interval", type=float, default=5, help="in seconds")
    parser.add_argument("--listen", default="127.0.0.1", help="the address to serve on")
    parser.add_argument("--port", type=int, default=9427)
    args = parser.parse_args()
    try:
        with rawprobe.Monitor(args.targets, interval=args.interval) as monitor:
            registry = CollectorRegistry()
            registry.register(MonitorCollector(monitor))
            start_http_server(args.port, args.listen, registry)
            for event in monitor.events():
                print(f"{event.target} is {event.state}. {event.probe.reason}", flush=True)
    except (rawprobe.RawprobeError, OSError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
