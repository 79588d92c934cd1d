"""The two programs that `verify` starts: one in the sandbox, and one on the witness's host."""

import base64
import contextlib
import pickle
import time
from collections.abc import Callable

from .._errors import OptionError, PolicyError, RawprobeError, TargetError
from .._net import cancellation
from .messages import Dismissed, Link, Message

_HEARTBEAT_SECONDS = 0.2


def _in_sandbox(link: Link, job: Message) -> None:
    # Each agent loads only its own half, since a run waits for both to start.
    from .._isolation.checker import Checker
    from .._isolation.experiments.stages import STAGES
    from .inside.proof import prove
    from .inside.stage import WitnessStage

    # The job comes from whoever started this process, who could as well run any code here.
    policy, options, witnesses = pickle.loads(base64.b64decode(job["check"]))

    def outside(stage: str, **members: object) -> Message:
        link.send({"is": stage, **members})
        return link.receive()

    prove(policy, witnesses.place, outside)
    checker = Checker(
        policy, options, [*STAGES, WitnessStage(witnesses, outside, options["strict"])]
    )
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
    from .witness.agent import stand

    _serve(stand)
