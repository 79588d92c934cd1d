"""Usage: trials.py EXPRESSION FAULT STRIDE, with saboteur.c preloaded.

Evaluates the expression again and again, each time in a fresh fork and with a later call failing,
until there is none left to fail. FAULT is "malloc" or the name of an errno. Prints JSON lines.
"""

import asyncio
import contextlib
import ctypes
import errno
import faulthandler
import gc
import io
import itertools
import json
import os
import signal
import sys
import threading
import traceback

import rawprobe
from rawprobe import aio
from rawprobe._cli.main import main

PATIENCE = 30
AT_ONCE = 10
LONGEST_OUTPUT = 2000

loops = []  # each process makes its own, before anything is made to fail
saboteur = ctypes.PyDLL(None)
saboteur.watch_calls.restype = ctypes.c_bool
saboteur.stand_down.restype = ctypes.c_char_p
saboteur.fail_call.argtypes = [ctypes.c_long, ctypes.c_int]
saboteur.fail_allocation.argtypes = [ctypes.c_long]


def descriptors():
    for thread in threading.enumerate():
        if thread is not threading.current_thread() and thread.is_alive():
            thread.join()
    gc.collect()
    return len(os.listdir("/proc/self/fd"))


def summary(value):
    if isinstance(value, rawprobe.Trace):
        return sorted({value.outcome, *(hop.outcome for hop in value.hops)})
    return value if isinstance(value, int) else sorted({probe.outcome for probe in value})


def gathered(targets):
    """Pings, connects and UDP probes that share engines, beside a ping that is cancelled."""

    async def gather():
        options = {"count": 1, "timeout": 0.2}
        cancelled = asyncio.create_task(aio.ping(targets[0], count=2, interval=600))
        calls = [aio.ping(target, **options) for target in targets]
        calls += [aio.tcp(targets[0], 80, **options), aio.tcp(targets, 80, **options)]
        calls += [aio.udp(target, 53, **options) for target in targets]
        try:
            return await asyncio.gather(*calls, return_exceptions=True)
        finally:
            cancelled.cancel()
            await asyncio.gather(cancelled, return_exceptions=True)

    loop = loops[-1]
    task = loop.create_task(gather())
    while not task.done():
        with contextlib.suppress(OSError):  # the loop's own wait failed
            loop.run_until_complete(task)
    found = task.result()
    if failures := [each for each in found if isinstance(each, Exception)]:
        raise failures[0]
    return [probe for each in found for probe in getattr(each, "probes", each)]


def monitored(targets):
    """The latest probe of each, of which none may have counted as lost."""
    with rawprobe.Monitor(targets, interval=0.02, timeout=0.2, down_after=1) as monitor:
        while not all(status.last for status in monitor.statuses()):
            monitor.wait(0.02)
    assert not any(status.total.loss for status in monitor.statuses() if not status.port)
    return [status.last for status in monitor.statuses()]


def attempt(code, arm):
    output, raised, value = io.TextIOWrapper(io.BytesIO(), write_through=True), None, None
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        try:
            arm()
            value = eval(code, {**globals(), "main": main})
        except Exception as error:
            victim, raised = saboteur.stand_down(), error
        else:
            victim = saboteur.stand_down()
    said = output.buffer.getvalue().decode() + "".join(
        traceback.format_exception(raised) if raised else ()
    )
    return {
        "victim": victim and victim.decode(),
        "value": None if raised else summary(value),
        "raised": raised and [kind.__name__ for kind in type(raised).__mro__],
        "output": said[-LONGEST_OUTPUT:],
    }


def leave_if_a_thread_was_stillborn(unraisable):
    """CPython's Thread.start waits for ever if the thread has no memory for its first frame."""
    if "thread started by" in (unraisable.err_msg or ""):
        os._exit(0)


def report(**result):
    """In one write that a pipe keeps whole, since several trials share it."""
    os.write(1, f"{json.dumps(result)}\n".encode())


def trial(code, fault, nth):
    faulthandler.register(signal.SIGALRM, chain=True)
    signal.alarm(PATIENCE)
    sys.unraisablehook = leave_if_a_thread_was_stillborn
    if fault != "malloc" and not saboteur.watch_calls():
        raise OSError("no seccomp listener; it needs Linux 5.5")
    loops.append(asyncio.new_event_loop())
    before = descriptors()
    if fault == "malloc":
        result = attempt(code, lambda: saboteur.fail_allocation(nth))
    else:
        result = attempt(code, lambda: saboteur.fail_call(nth, getattr(errno, fault)))
    report(nth=nth, leaked=descriptors() - before, **result)
    return result["victim"] is not None


def run_trials(expression, fault, stride):
    code = compile(expression, "<expression>", "eval")
    # Imports are done with here, and the collector then has only a trial's own objects to walk.
    loops.append(asyncio.new_event_loop())
    attempt(code, lambda: None)
    descriptors()
    gc.freeze()
    turns, running, is_past_the_end = itertools.count(1, int(stride)), {}, False
    while running or not is_past_the_end:
        while len(running) < AT_ONCE and not is_past_the_end:
            nth = next(turns)
            if not (child := os.fork()):
                os._exit(0 if trial(code, fault, nth) else 1)
            running[child] = nth
        child, status = os.wait()
        nth = running.pop(child)
        if os.WIFSIGNALED(status):
            report(nth=nth, killed=signal.Signals(os.WTERMSIG(status)).name)
        else:
            is_past_the_end |= status != 0


run_trials(*sys.argv[1:])
