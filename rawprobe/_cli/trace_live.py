"""`trace --live`. The view is on standard error, so standard output gets one report, at the end."""

import contextlib
import dataclasses
import itertools
import time
from collections.abc import Callable, Iterator

from .._net.steps import complete
from .._report import trace_table
from .._results.path import Trace
from .._trace.tracer import MAX_ROUNDS, Tracer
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
        live.update(PathView(trace, f"Round {count}; times in ms; Ctrl-C ends."), refresh=True)

    waiting = PathView(dataclasses.replace(tracer.result(), reason=""), "Tracing...")
    quiet = {"auto_refresh": False, "redirect_stdout": False, "redirect_stderr": False}
    with Live(waiting, console=console, transient=True, **quiet) as live:  # type: ignore[arg-type]
        # A process that is killed or stopped could not bring the cursor back.
        console.show_cursor(True)
        yield show


def trace_live(tracer: Tracer, rounds: int | None, has_view: bool) -> tuple[Trace, bool]:
    """The path, and whether Ctrl-C ended it. A round that is cut short counts only if alone."""
    latest, done, was_interrupted = None, 0, False
    try:
        if not complete(tracer.start()):
            return tracer.result(), False
        with _view(tracer) if has_view else contextlib.nullcontext(None) as show:
            shown_at = 0.0
            for number in itertools.count(1):
                began = time.monotonic()
                complete(tracer.round())
                complete(tracer.name_hops())
                if number == rounds or time.monotonic() - shown_at >= BAR_EVERY:
                    latest, done = tracer.result(), number
                    if show:
                        show(latest, f"{number:,}{f' of {rounds:,}' if rounds else ''}")
                    shown_at = time.monotonic()
                if number == rounds:
                    break
                time.sleep(max(0.0, began + tracer.options["interval"] - time.monotonic()))
    except KeyboardInterrupt:
        was_interrupted = True
    trace = tracer.result() if latest is None else latest
    if done > MAX_ROUNDS:
        note = f"The figures are those of the last {MAX_ROUNDS:,} of {done:,} rounds."
        trace = dataclasses.replace(trace, notes=(*trace.notes, note))
    return trace, was_interrupted
