"""The syntax of targets and ports, and target files."""
