"""How direct probes are sent: by which way out, in what order, and among which controls."""
