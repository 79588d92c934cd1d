"""Work that is written once and waited for in two ways.

A generator yields each thing that it has to wait for: a run, a pause in seconds, or a blocking
call, whose result it is sent. `complete` waits by blocking; `async_driver.complete` awaits.
"""

from collections.abc import Callable, Generator
from typing import Any, TypeAlias, TypeVar

from .._net import cancellation
from .run import Run

T = TypeVar("T")
Steps: TypeAlias = Generator[Run | float | Callable[[], object], Any, T]


def complete(steps: Steps[T]) -> T:
    result = None
    try:
        while True:
            try:
                step = steps.send(result)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            result = None
            if isinstance(step, Run):
                step.finish()
            elif callable(step):
                result = step()
            else:
                cancellation.sleep(step)
    finally:
        steps.close()
