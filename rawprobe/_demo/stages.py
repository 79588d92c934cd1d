"""The two places where the demo can play: in sandboxes, or failing that on loopback."""

import json
import socket
import sys

from .._errors import RawprobeError
from .scenes import Scene, Step, last_words, run_module, run_step


def play_in_sandboxes() -> list[Scene] | str:
    """The scenes, or why this machine cannot build them."""
    if sys.platform != "linux":
        return "only Linux has network namespaces"
    done = run_module(f"{__package__}.sandboxes")
    if done.returncode != 0:
        raise RawprobeError(f"the demo's sandboxes broke down: {last_words(done)}")
    played = json.loads(done.stdout)
    if "unavailable" in played:
        return str(played["unavailable"])
    return [Scene(title, [Step(*step) for step in steps]) for title, steps in played["scenes"]]


def play_on_loopback() -> list[Scene]:
    try:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            address, port = listener.getsockname()
            # With loopback down a socket may still bind, and then no leak would be there to find.
            socket.create_connection((address, port), 1).close()
            step = run_step(f"rawprobe check --deny {address}:{port}", 1, "The check finds it.")
    except OSError as error:
        raise RawprobeError(f"the demo cannot use loopback either: {error}") from None
    return [Scene("No sandbox at all: a listener on loopback is within reach", [step])]
