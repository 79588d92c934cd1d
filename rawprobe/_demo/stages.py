"""The two places where the demo can play: in a private internet, or failing that on loopback."""

import shlex
import socket
import sys

from .._errors import RawprobeError
from .scenes import Scene, Step, run_step

_VERIFY = "rawprobe verify --witness private --only pkg0.example:443 --"
_LOOSE, _ANCHORED = r"pkg0\.example", r"pkg0\.example$"


def _step(command: str, pattern: str, expected: int, lesson: str) -> Step:
    launcher = [sys.executable, "-m", f"{__package__}.sandbox", pattern]
    step = run_step(command, expected, lesson, launcher)
    return step._replace(command=f"{command} sandbox {shlex.quote(pattern)}")


def play_in_a_private_internet() -> list[Scene] | Step:
    """The scenes, or the step that says why this machine cannot have one."""
    if sys.platform != "linux":
        return Step(
            _VERIFY,
            "There can be no private internet: only Linux has network namespaces.",
            3,
            False,
            "",
        )
    leaky = _step(_VERIFY, _LOOSE, 1, "Anyone can register a name that begins like that.")
    if "can be no private internet" in leaky.output:
        return leaky
    mended = _step(_VERIFY, _ANCHORED, 0, "Nothing else got out, by any port, name or route.")
    mapped = _step("rawprobe map --try pkg0.example --", _ANCHORED, 0, "That is its list.")
    return [
        Scene("A sandbox whose proxy is to let out only pkg0.example, with one mistake", [leaky]),
        Scene("The same sandbox, mended", [mended]),
        Scene("With no list to check, map finds what gets out", [mapped]),
    ]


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
