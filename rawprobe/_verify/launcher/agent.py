"""Starts an agent through a launcher, and holds it to the protocol."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from ... import __version__
from ..._errors import OptionError
from ..._text import printable, quoted
from ..messages import GREETING, Message
from . import copying
from .process import AgentError, Ended, Process

_PLAIN_WORD = re.compile(r"[A-Za-z0-9_./+-]+")
_RUN_THIS_INSTALLATION = (
    f"import sys; sys.path.append({str(Path(__file__).parents[3])!r});"
    " from rawprobe.__main__ import main; sys.exit(main())"
)
_MAX_REASON = 500
_NEEDS_INPUT = "pass standard input on, as `docker exec -i` and `kubectl exec -i` do."


def _commands(launcher: Sequence[str], role: str, copies: bool) -> list[list[str]]:
    """In the order to try them. The added words are plain, since ssh splits them again."""
    if not launcher:
        return [[sys.executable, "-P", "-c", _RUN_THIS_INSTALLATION, "verify", role]]
    if copies:
        return [[*launcher, *copying.COMMAND]]
    # A sandbox on this machine may see this installation, and not have it on its PATH.
    here = [sys.executable, "-m", "rawprobe"]
    programs = [["rawprobe"], here] if _PLAIN_WORD.fullmatch(sys.executable) else [["rawprobe"]]
    return [[*launcher, *program, "verify", role] for program in programs]


class Agent:
    """`subject` names it in messages, and `copy_flag` is the option that sends rawprobe to it."""

    def __init__(
        self,
        subject: str,
        launcher: Sequence[str],
        role: str,
        copy_flag: str,
        copies: bool,
        seconds: float,
    ) -> None:
        self._subject, self._role, self._seconds = subject, role, seconds
        self._copy_flag, self._copies = copy_flag, copies and bool(launcher)
        self._commands = _commands(launcher, role, copies)
        self._key = os.urandom(16).hex()
        self._process = Process(subject, self._commands.pop(0))

    def _greet(self) -> None:
        if self._copies:
            self._process.write(copying.first_line(self._role))
        message = self._process.receive(self._seconds)
        if self._copies and message["is"] == "ready":
            self._process.write(copying.installation())
            message = self._process.receive(self._seconds)
        if message["is"] == "failure":
            raise self._failure(message)
        if message["is"] != "hello":
            raise self.forged()
        if not GREETING.items() <= message.items():
            raise Ended(
                f"{self._subject} ran rawprobe {quoted(message.get('version'))}, and this is"
                f" {__version__}."
            )

    def connect(self) -> None:
        """Returns once the agent has greeted."""
        first = None
        while True:
            try:
                return self._greet()
            except Ended as ending:
                first = first or ending
            if not self._commands:
                break
            self._process.close()
            self._process = Process(self._subject, self._commands.pop(0))
        if self._copies:
            raise AgentError(f"{first} It must find python3, and {_NEEDS_INPUT}")
        raise AgentError(
            f"{first} It must find this release of rawprobe;"
            f" with {self._copy_flag}, python3 is enough."
        )

    def _failure(self, message: Message) -> Exception:
        reason = printable(str(message.get("reason"))[:_MAX_REASON])
        if message.get("is_usage") is True:
            return OptionError(reason)
        return AgentError(f"{self._subject} could not do its part: {reason}.")

    def forged(self) -> AgentError:
        self._process.has_failed = True
        return AgentError(f"{self._subject} wrote output that is not from this run's rawprobe.")

    def send(self, **members: object) -> None:
        self._process.send({**members, "key": self._key})
        self._process.flush(self._seconds)

    def receive(self, *expected: str) -> Message:
        message = self._process.receive(self._seconds)
        if message["is"] == "deaf":
            raise AgentError(f"{self._subject} gave rawprobe no input. It must {_NEEDS_INPUT}")
        if message.get("key") == self._key and message["is"] == "failure":
            raise self._failure(message)
        if message.get("key") != self._key or message["is"] not in expected:
            raise self.forged()
        return message

    def noise(self) -> str | None:
        """Whatever else writes there could as well change what the agent says."""
        if not (text := self._process.noise.decode(errors="replace").strip()):
            return None
        return (
            f"{self._subject} wrote {quoted(text)} to standard output, which must carry nothing"
            " but rawprobe's messages. Silence that, or send it to standard error."
        )

    def dismiss(self) -> None:
        self._process.dismiss()

    def close(self) -> None:
        self._process.close()
