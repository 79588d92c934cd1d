"""Runs the seeded simulation: many seeds, or one with a commentary."""

import argparse
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from c.toolchain import simulation

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=0, help="the first seed")
parser.add_argument("--runs", type=int, default=1)
arguments = parser.parse_args()
sys.exit(subprocess.call([simulation(), str(arguments.seed), str(arguments.runs)]) != 0)
