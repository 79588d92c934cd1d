"""`trace --live`. The view is on standard error, so standard output gets one report, at the end."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator
from functools import partial

from .._net import cancellation
from .._net.steps import complete
from .._report import trace_table
from .._results.path import Trace
from .._trace.tracer import MAX_ROUNDS, Tracer
from .keyboard import quitting_on_q
from .progress import BAR_EVERY, find_console, is_drawable
from .streams import tell

_Show = Callable[[Trace, str], None]


def _tell_round(trace: Trace, count: str) -> None:
    tell(f"round {count}: {trace_table.as_line(trace).strip()}")


@contextlib.contextmanager
def _view(tracer: Tracer) -> Iterator[_Show]:
    console = find_console() if is_drawable() else None
    if console is None:
        if is_drawable():
            tell("note: the updating view needs the [ui] extra: pip install rich")
        yield _tell_round
        return
    from rich.live import Live

    from .._report.drawing import PathView

    def show(trace: Trace, count: str) -> None:
        live.update(PathView(trace, f"Round {count}; times in ms; q quits."), refresh=True)

    waiting = PathView(dataclasses.replace(tracer.result(), reason=""), "Tracing...")
    quiet = {"auto_refresh": False, "redirect_stdout": False, "redirect_stderr": False}
    live = Live(waiting, console=console, transient=True, **quiet)  # type: ignore[arg-type]
    with quitting_on_q(), live:
        # A process that is killed or stopped could not bring the cursor back.
        console.show_cursor(True)
        yield show


def trace_live(tracer: Tracer, rounds: int | None, has_view: bool) -> tuple[Trace, bool]:
    """The path, and whether Ctrl-C ended it. A round that is cut short counts only if alone."""
    latest, number, done, shown_at, was_interrupted = None, 0, 0, 0.0, False

    def on_round(show: _Show | None) -> None:
        nonlocal latest, number, done, shown_at
        number += 1
        if number == rounds or time.monotonic() - shown_at >= BAR_EVERY:
            latest, done = tracer.result(), number
            if show:
                show(latest, f"{number:,}{f' of {rounds:,}' if rounds else ''}")
            shown_at = time.monotonic()

    try:
        if not complete(tracer.start()):
            return tracer.result(), False
        with _view(tracer) if has_view else contextlib.nullcontext(None) as show:
            while number != rounds:
                began = time.monotonic()
                complete(tracer.round())
                complete(tracer.recheck_distance())
                complete(tracer.name_hops())
                on_round(show)
                if number != rounds:
                    cancellation.sleep(began + tracer.options["interval"] - time.monotonic())
                # The last round waits for the names of its hops.
                left = rounds and rounds - number - 1
                if tracer.can_overlap and (left is None or left > 0):
                    complete(tracer.overlapping_rounds(left, partial(on_round, show)))
    except KeyboardInterrupt:
        was_interrupted = True
    except cancellation.Cancelled:
        pass
    trace = tracer.result() if latest is None else latest
    if done > MAX_ROUNDS:
        note = f"The figures are those of the last {MAX_ROUNDS:,} of {done:,} rounds."
        trace = dataclasses.replace(trace, notes=(*trace.notes, note))
    return trace, was_interrupted
