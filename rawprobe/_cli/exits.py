"""Exit codes. Scripts depend on them, so they never change."""

PASS = 0
FAIL = 1
USAGE = 2
INCONCLUSIVE = 3
INTERRUPTED = 130
