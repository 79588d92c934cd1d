"""`--explain`: the paths that a check's probes took."""
