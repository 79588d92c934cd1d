"""Listen outside a sandbox on TCP and UDP, and log whatever arrives.

From inside, a leak whose replies are dropped looks like a block. Run the witness at an address
that the sandbox must not reach; a COMMAND after -- starts once it is listening.
"""

import argparse
import json
import math
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from ..._errors import OptionError
from ..._probing.options import checked_seconds
from ..._text import abridged, plural, printable, quoted
from ..._verify.witness.listener import Arrival, Witness, parse_endpoints
from .. import exits
from ..gate import find_program
from ..interrupts import calling_on_interrupt
from ..streams import abandon, tell

# Packets that COMMAND sent last may still be on their way when it ends.
_GRACE_SECONDS = 0.5
_SECONDS_TO_OBEY = 2.0
_EXIT_CODES = """\
exit status:
  1    something arrived
  2    bad usage, or COMMAND could not be started
  3    it could not listen
  130  interrupted, and nothing arrived
  otherwise COMMAND's status, or 0 without one"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s --listen ADDRESS:PORT... [--for SECONDS] [--format {text,jsonl}] [-- COMMAND...]"
    )
    parser.epilog = _EXIT_CODES
    parser.add_argument(
        "--listen",
        nargs="+",
        action="extend",
        required=True,
        metavar="ADDRESS:PORT",
        help="such as 192.0.2.1:53,443; [::] is every address of both families",
    )
    parser.add_argument(
        "--for",
        dest="seconds",
        type=float,
        metavar="SECONDS",
        help="stop after this long at most, ending COMMAND if it still runs",
    )
    parser.add_argument(
        "--format", choices=("text", "jsonl"), default="text", help="how to log arrivals (text)"
    )


def _timestamp(arrival: Arrival) -> str:
    moment = datetime.fromtimestamp(arrival.time, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _as_text(arrival: Arrival) -> str:
    if arrival.dns_name is not None:
        what = f"DNS query for {printable(arrival.dns_name)}"
    elif arrival.size is not None:
        what = plural(arrival.size, "byte")
    elif arrival.kind == "half-open":
        what = "half-open: the SYN arrived, and the handshake has not finished"
    else:
        what = "connected"
    path = f"{arrival.source} -> {arrival.destination}"
    return f"{_timestamp(arrival)}  {arrival.protocol}  {path}  {what}"


def _as_json(arrival: Arrival) -> str:
    return json.dumps(
        {
            "time": _timestamp(arrival),
            "protocol": arrival.protocol,
            "kind": arrival.kind,
            "source": str(arrival.source.address),
            "source_port": arrival.source.port,
            "address": str(arrival.destination.address),
            "port": arrival.destination.port,
            "size": arrival.size,
            "dns_name": arrival.dns_name,
        }
    )


def _log(arrivals: Iterable[Arrival], render: Callable[[Arrival], str]) -> int:
    lines = [f"{render(arrival)}\n" for arrival in arrivals]
    try:
        sys.stdout.writelines(lines)
        sys.stdout.flush()
    except OSError:
        # The exit status still has to say that something arrived.
        abandon(sys.stdout)
    return len(lines)


@contextmanager
def _running(command: list[str] | None) -> Iterator[subprocess.Popen[bytes] | None]:
    if command is None:
        yield None
        return
    try:
        child = subprocess.Popen(command)
    except OSError as error:
        raise OptionError(f"cannot run {quoted(command[0])}: {error.strerror}") from None
    try:
        yield child
    finally:
        if child.poll() is None:
            tell(f"note: {quoted(command[0])} is still running, so it is being ended")
            child.terminate()
            with suppress(subprocess.TimeoutExpired):
                child.wait(_SECONDS_TO_OBEY)
            child.kill()
            child.wait()


def _shell_status(returncode: int) -> int:
    return returncode if returncode >= 0 else 128 - returncode


def run(args: argparse.Namespace) -> int:
    endpoints = parse_endpoints(args.listen)
    seconds = math.inf if args.seconds is None else checked_seconds("--for", args.seconds)
    if args.command:
        find_program(args.command[0])
    render = _as_json if args.format == "jsonl" else _as_text
    arrived = 0
    with (
        Witness(endpoints) as witness,
        calling_on_interrupt() as interrupt,
        calling_on_interrupt(number=signal.SIGTERM) as termination,
    ):
        if witness.blindness:
            tell(f"note: half-open connections cannot be seen: {witness.blindness}")
        tell(f"listening on {abridged([str(each) for each in endpoints], 8)} (TCP and UDP)")
        deadline = time.monotonic() + seconds
        with _running(args.command) as child:
            while not (interrupt.happened or termination.happened):
                if child and child.poll() is not None:
                    deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
                if (left := deadline - time.monotonic()) <= 0:
                    break
                arrived += _log(witness.poll(left), render)
        arrived += _log(witness.drain(), render)

    tell(plural(arrived, "arrival") if arrived else "nothing arrived")
    if arrived:
        return exits.FAIL
    if interrupt.happened:
        return exits.INTERRUPTED
    return _shell_status(child.returncode) if child else exits.PASS
