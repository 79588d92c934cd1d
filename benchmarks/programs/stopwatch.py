"""Times contenders in turn within this process, and prints a line of JSON for each run."""

import json
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

ROUNDS = int(sys.argv[1])
# Long enough for the clock, and short enough that rivals meet the same machine.
_RUN_SECONDS = 0.05

Work = Callable[[], int]


def in_turn(contenders: dict[str, tuple[Work, int]]) -> None:
    """Each is some work that returns how much it did, and how much that should be."""
    turns = list(contenders.items())
    for _ in range(ROUNDS):
        for name, (work, expected) in turns:
            began, cpu_before = time.perf_counter(), time.process_time()
            done = work()
            seconds, cpu = time.perf_counter() - began, time.process_time() - cpu_before
            costs = {"seconds": seconds, "cpu": cpu}
            print(json.dumps({"name": name, "done": done, "expected": expected, **costs}))
        turns.reverse()


def repeated(expression: str, gives: object, names: dict[str, Any]) -> tuple[Work, int]:
    """Many evaluations of an expression, once it is seen to give the right value."""
    if (value := eval(expression, names)) != gives:
        sys.exit(f"{expression} gives {value!r}, not {gives!r}")
    timer = timeit.Timer(expression, globals=names)
    calls = int(_RUN_SECONDS / min(timer.repeat(5, 20)) * 20) + 1

    def work() -> int:
        timer.timeit(calls)
        return calls

    return work, calls
