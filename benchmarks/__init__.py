"""`python -m benchmarks`: rawprobe beside bare C loops and its peers. See docs/benchmarks.md."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# The seal and the test hosts are the test suite's.
sys.path.append(str(ROOT / "tests"))
