"""The engine's records as Python values: probes, hosts, columns and paths."""
