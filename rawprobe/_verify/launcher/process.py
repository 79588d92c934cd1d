"""A launcher's process, spoken to over pipes. Nothing that it does can make a wait endless."""

import contextlib
import json
import os
import select
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence

from ..._errors import OptionError, RawprobeError
from ..._logins import without_logins
from ..._net.steps import Wait, wait_for_any
from ..._report.reader import MAX_REPORT_BYTES
from ..._text import MEBIBYTE, printable, quoted
from ..messages import PREFIX, Message, encode

_MAX_NOISE = MEBIBYTE
_MAX_ERRORS = 64 * MEBIBYTE
_KEPT_ERRORS, _SHOWN_ERRORS = 4096, 300
_CHUNK = 1 << 16
_SECONDS_TO_END, _SECONDS_TO_OBEY = 2.0, 1.0


class AgentError(RawprobeError):
    """A launcher or its agent failed. The message is a sentence for the report."""


class Ended(AgentError):
    """Its output has ended."""


@contextlib.contextmanager
def _terminal() -> Iterator[int]:
    """While a process in the background changes the terminal's owner, it must hold off SIGTTOU."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            yield terminal.fileno()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class Process:
    """It has a process group of its own, so that all that it starts can be ended with it."""

    def __init__(self, subject: str, command: Sequence[str]) -> None:
        self.subject = subject
        self.noise = bytearray()
        """What it wrote to standard output besides messages."""
        self._unsent, self._unread, self._errors = bytearray(), bytearray(), b""
        self._searched = self._error_bytes = 0
        self._has_terminal = False
        self.has_failed = False
        """Then it is given no time to end by itself."""
        pipe = subprocess.PIPE
        try:
            self._child = child = subprocess.Popen(
                command, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, process_group=0
            )
        except OSError as error:
            raise OptionError(f"cannot run {quoted(command[0])}: {error.strerror}") from None
        assert child.stdin and child.stdout and child.stderr  # noqa: PT018
        self._pipes = child.stdin, child.stdout, child.stderr
        self._input, self._output, self._error_output = (each.fileno() for each in self._pipes)
        self._open = {self._output, self._error_output}
        for each in self._pipes:
            os.set_blocking(each.fileno(), False)

    def write(self, data: bytes) -> None:
        self._unsent += data
        self._write_some()

    def send(self, message: Message) -> None:
        self.write(encode(message))

    def _write_some(self) -> None:
        try:
            while self._unsent:
                del self._unsent[: os.write(self._input, self._unsent[:_CHUNK])]
        except BlockingIOError:
            pass
        except OSError:
            # Why it stopped reading shows in its output.
            self._unsent.clear()

    def _read(self, descriptor: int) -> None:
        with contextlib.suppress(BlockingIOError):
            if not (data := os.read(descriptor, _CHUNK)):
                self._open.discard(descriptor)
            elif descriptor == self._output:
                self._unread += data
            else:
                self._errors = (self._errors + data)[-_KEPT_ERRORS:]
                self._error_bytes += len(data)

    def _exchange(self, deadline: float) -> bool:
        waits = [Wait(descriptor, select.POLLIN, deadline) for descriptor in self._open]
        waits += [Wait(self._input, select.POLLOUT, deadline)] * bool(self._unsent)
        ready = wait_for_any(waits, deadline - time.monotonic())
        self._write_some()
        for descriptor in ready & self._open:
            self._read(descriptor)
        return bool(ready)

    def flush(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._unsent and self._output in self._open and time.monotonic() < deadline:
            self._exchange(deadline)

    def _next_message(self) -> Message | None:
        while (end := self._unread.find(b"\n", self._searched)) >= 0:
            noise, is_message, text = self._unread[:end].partition(PREFIX)
            del self._unread[: end + 1]
            self._searched = 0
            self.noise += noise if is_message else noise + b"\n"
            if is_message:
                with contextlib.suppress(ValueError, RecursionError):
                    message = json.loads(text)
                    if isinstance(message, dict) and isinstance(message.get("is"), str):
                        return message
                raise AgentError(
                    f"{self.subject} wrote a message that cannot be read. If it allocates a"
                    " terminal, which echoes, leave out its -t."
                )
        self._searched = len(self._unread)
        limit = MAX_REPORT_BYTES if self._unread.startswith(PREFIX) else _MAX_NOISE
        if (
            len(self.noise) > _MAX_NOISE
            or self._searched > limit
            or self._error_bytes > _MAX_ERRORS
        ):
            raise AgentError(f"{self.subject} wrote output without end.")
        return None

    def receive(self, seconds: float) -> Message:
        try:
            return self._receive(seconds)
        except AgentError:
            self.has_failed = True
            raise

    def _receive(self, seconds: float) -> Message:
        deadline, is_late = time.monotonic() + seconds, False
        while (message := self._next_message()) is None:
            if self._output not in self._open:
                raise self._ending()
            if is_late:
                raise AgentError(
                    f"{self.subject} did not answer for {seconds:g} s, so it was ended."
                    f"{self._last_words()} --launch-timeout allows more."
                )
            is_late = time.monotonic() > deadline
            if not self._exchange(deadline):
                self._lend_terminal()
                # What it left in the background may hold the pipe open.
                if self._child.poll() is not None and not self._exchange(0):
                    raise self._ending()
        self._take_terminal_back()
        return message

    def _lend_terminal(self) -> None:
        """ssh or sudo is stopped when it asks for a password. This does what a shell's fg does."""
        if self._has_terminal or self._child.returncode is not None or not hasattr(os, "waitid"):
            return
        with contextlib.suppress(OSError):
            stop = os.waitid(os.P_PID, self._child.pid, os.WSTOPPED | os.WNOHANG)
            if stop and stop.si_status in (signal.SIGTTIN, signal.SIGTTOU):
                with _terminal() as terminal:
                    if os.tcgetpgrp(terminal) == os.getpgrp():
                        os.tcsetpgrp(terminal, self._child.pid)
                        self._has_terminal = True
                        self._signal(signal.SIGCONT)

    def _take_terminal_back(self) -> None:
        if self._has_terminal:
            self._has_terminal = False
            with contextlib.suppress(OSError), _terminal() as terminal:
                os.tcsetpgrp(terminal, os.getpgrp())

    def _last_words(self) -> str:
        """The prompts are those of the Python that `--copy` speaks to.

        A shell's trace is left out, since it shows every secret that a script handles.
        """
        kept = self._errors or bytes(self.noise + self._unread)[-_KEPT_ERRORS:]
        lines = kept.decode(errors="replace").replace(">>> ", "").splitlines()
        # A line whose start was cut off could show the end of a login.
        whole = lines[len(kept) == _KEPT_ERRORS :]
        lines = [line.strip() for line in whole if line.strip() and not line.startswith("+")]
        said = " ".join(map(without_logins, lines[-2:]))[-_SHOWN_ERRORS:]
        return f' It said: "{printable(said)}".' if said else ""

    def _ending(self) -> Ended:
        deadline = time.monotonic() + _SECONDS_TO_OBEY
        while (self._open or self._child.poll() is None) and time.monotonic() < deadline:
            self._exchange(deadline)
            self._unread = self._unread[-_KEPT_ERRORS:]
        how = "closed its standard output"
        if (status := self._child.poll()) is not None:
            how = f"ended with status {status}" if status >= 0 else f"was ended by signal {-status}"
        return Ended(f"{self.subject} {how}.{self._last_words()}")

    def _signal(self, number: int) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self._child.pid, number)

    def _wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._child.poll() is None and time.monotonic() < deadline:
            # Output is read, so that a launcher that says goodbye can still clean up.
            for descriptor in list(self._open):
                self._read(descriptor)
            self._unread.clear()
            time.sleep(0.002)

    def dismiss(self) -> None:
        """The end of its input tells an agent to stop."""
        self._unsent.clear()
        self._pipes[0].close()

    def close(self) -> None:
        try:
            self.dismiss()
            self._wait(0 if self.has_failed else _SECONDS_TO_END)
            self._signal(signal.SIGTERM)
            self._signal(signal.SIGCONT)
            self._wait(_SECONDS_TO_OBEY)
        finally:
            self._signal(signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(_SECONDS_TO_OBEY)
            self._take_terminal_back()
            self._open.clear()
            for each in self._pipes:
                each.close()
