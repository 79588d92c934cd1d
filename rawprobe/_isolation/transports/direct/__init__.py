"""Ping, TCP and UDP probes by the engine: by which way, in what order, among which controls."""
