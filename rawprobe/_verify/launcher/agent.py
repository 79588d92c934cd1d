"""Starts an agent through a launcher, and holds it to the protocol."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ... import __version__
from ..._errors import OptionError
from ..._logins import without_logins
from ..._text import printable, quoted
from ..messages import GREETING, Message
from . import copying
from .interpreter import Unsendable
from .process import AgentError, Ended, Process

_PLAIN_WORD = re.compile(r"[A-Za-z0-9_./+-]+")
_RUN_THIS_INSTALLATION = (
    f"import sys; sys.path.append({str(Path(__file__).parents[3])!r});"
    " from rawprobe.__main__ import main; sys.exit(main())"
)
_MAX_REASON = 500
_NEEDS_INPUT = "pass standard input on, as `docker exec -i` and `kubectl exec -i` do."
_WITHOUT_COPYING = (
    "Or test its network from an image that has rawprobe, without {}: `-- docker run --rm -i"
    " --network container:NAME IMAGE`. That leaves out its user, variables and seccomp filter."
)


class _Attempt(NamedTuple):
    command: Sequence[str]
    transfer: copying.Transfer | None = None


class _Unsuitable(AgentError):
    """The copy cannot run this way. The message is the cause."""


def _attempts(launcher: Sequence[str], role: str, copies: bool) -> list[_Attempt]:
    """In the order to try them. The added words are plain, since ssh splits them again."""
    if not launcher:
        return [_Attempt([sys.executable, "-P", "-c", _RUN_THIS_INSTALLATION, "verify", role])]
    if copies:
        return [
            _Attempt([*launcher, *copying.PYTHON], copying.to_python(role)),
            _Attempt([*launcher, *copying.SHELL], copying.to_shell(role)),
        ]
    # A sandbox on this machine may see this installation, and not have it on its PATH.
    here = [sys.executable, "-m", "rawprobe"]
    programs = [["rawprobe"], here] if _PLAIN_WORD.fullmatch(sys.executable) else [["rawprobe"]]
    return [_Attempt([*launcher, *program, "verify", role]) for program in programs]


def _reason_in(message: Message) -> str:
    return printable(without_logins(str(message.get("reason")))[:_MAX_REASON])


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
        self._subject, self._seconds = subject, seconds
        self._copy_flag, self._copies = copy_flag, copies and bool(launcher)
        self._attempts = _attempts(launcher, role, copies)
        self._key = os.urandom(16).hex()
        self._process = Process(subject, self._attempts[0].command)

    def _send_copy(self, transfer: copying.Transfer) -> Message:
        """Returns the first message that asks for no more of it."""
        try:
            self._process.write(next(transfer))
            while (message := self._process.receive(self._seconds))["is"] == "ready":
                self._process.write(transfer.send(message))
        except StopIteration:
            raise self.forged() from None
        except Unsendable as error:
            raise _Unsuitable(f"this Python cannot be sent in, since {error}") from None
        if message["is"] == "failure":
            raise _Unsuitable(_reason_in(message))
        return message

    def _greet(self, transfer: copying.Transfer | None) -> None:
        message = self._send_copy(transfer) if transfer else self._process.receive(self._seconds)
        if message["is"] == "failure":
            raise self._failure(message)
        if message["is"] != "hello":
            raise self.forged()
        if not GREETING.items() <= message.items():
            raise Ended(
                f"{self._subject} ran rawprobe {quoted(message.get('version'))}, and this is"
                f" {__version__}."
            )

    def _why_no_copy_ran(self, problems: list[AgentError]) -> str:
        causes = dict.fromkeys(str(each) for each in problems if isinstance(each, _Unsuitable))
        said = [f"{self._subject} could not run the copy: {'; '.join(causes)}."] * bool(causes)
        if isinstance(problems[-1], Ended):
            said.append(f"{problems[-1]} It must find sh, or python3 3.11, and {_NEEDS_INPUT}")
        return " ".join([*said, _WITHOUT_COPYING.format(self._copy_flag)])

    def connect(self) -> None:
        """Returns once the agent has greeted."""
        problems: list[AgentError] = []
        for command, transfer in self._attempts:
            if problems:
                self._process.close()
                self._process = Process(self._subject, command)
            try:
                return self._greet(transfer)
            except (Ended, _Unsuitable) as problem:
                problems.append(problem)
        if self._copies:
            raise AgentError(self._why_no_copy_ran(problems))
        raise AgentError(
            f"{problems[0]} It must find this release of rawprobe;"
            f" with {self._copy_flag}, a shell is enough."
        )

    def _failure(self, message: Message) -> Exception:
        reason = _reason_in(message)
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
            f"{self._subject} wrote {quoted(without_logins(text))} to standard output, which must"
            " carry nothing but rawprobe's messages. Silence that, or send it to standard error."
        )

    def dismiss(self) -> None:
        self._process.dismiss()

    def close(self) -> None:
        self._process.close()
