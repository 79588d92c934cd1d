"""The two programs that `verify` starts: one in the sandbox, and one on the witness's host."""

import base64
import contextlib
import pickle
import time
from collections.abc import Callable
from functools import partial

from .._errors import OptionError, PolicyError, RawprobeError, TargetError
from .._isolation.checker import Checker
from .._isolation.collect import CHANNELS
from .._isolation.context import namespace_id
from .._net import cancellation
from .._net.addresses import Address
from .inside.channel import WitnessChannel
from .messages import Dismissed, Link, Message
from .witness.capture import Capture

_HEARTBEAT_SECONDS = 0.2
# Where an ssh connection dies without a word, no end of input ever comes.
_FORGOTTEN_SECONDS = 3600
# Lets packets gather, so that one call reads many.
_NAP = 0.0005


def _in_sandbox(link: Link, job: Message) -> None:
    # The job comes from whoever started this process, who could as well run any code here.
    policy, options, witnesses = pickle.loads(base64.b64decode(job["check"]))

    def outside(stage: str, **members: object) -> Message:
        link.send({"is": stage, **members})
        return link.receive()

    channel = partial(WitnessChannel, witnesses=witnesses, outside=outside)
    checker = Checker(policy, options, [*CHANNELS, channel])
    due = 0.0

    def beat() -> bool:
        nonlocal due
        if (now := time.monotonic()) >= due:
            due = now + _HEARTBEAT_SECONDS
            if link.is_readable():
                raise Dismissed
            share, words = checker.progress()
            link.send({"is": "progress", "share": share, "text": ", ".join(words)})
        return False

    cancellation.is_requested.set(beat)
    link.send({"is": "report", "report": checker.run().to_dict()})


def _at_witness(link: Link, job: Message) -> None:
    addresses = [Address.from_text(text) for text in job["addresses"]]
    capture = Capture(addresses, job["zone"], job["is_remote"])
    last_order = time.monotonic()

    def obey() -> None:
        nonlocal last_order
        order, last_order = link.receive(), time.monotonic()
        link.send({"is": "heard", "heard": capture.take(order["token"], order["mark"])})

    capture.watch(link, obey)
    link.send(
        {
            "is": "listening",
            "problem": capture.problem,
            "zone_problem": capture.zone_problem,
            "namespace": namespace_id(),
        }
    )
    with contextlib.closing(capture):
        while time.monotonic() < last_order + _FORGOTTEN_SECONDS:
            if capture.serve(1.0):
                time.sleep(_NAP)


def _serve(work: Callable[[Link, Message], None]) -> None:
    link = Link()
    with contextlib.suppress(Dismissed):
        try:
            work(link, link.open())
        except (RawprobeError, OSError) as error:
            is_usage = isinstance(error, OptionError | PolicyError | TargetError)
            link.send({"is": "failure", "reason": str(error), "is_usage": is_usage})


def serve_in_sandbox() -> None:
    _serve(_in_sandbox)


def serve_as_witness() -> None:
    _serve(_at_witness)
