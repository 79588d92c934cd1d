"""Where a witness can stand, and what to say when it cannot stand there. No I/O."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from .._errors import RawprobeError
from .._logins import without_logins

PRIVATE, UPLINK, HOST = "private", "uplink", "host"

# Why a private internet cannot be made.
NOT_LINUX, GVISOR = "not-linux", "gvisor"
NO_NAMESPACES, STRIPPED, NO_PROC, NO_LINK = "no-namespaces", "stripped", "no-proc", "no-link"


class Unavailable(Exception):
    """There can be no private internet. The arguments are the cause, and what the kernel said."""


class Misplaced(RawprobeError):
    """The witness cannot stand here, or would not hear the sandbox from here."""

    def __init__(self, reason: str, advice: str, command: str | None = None) -> None:
        super().__init__(" ".join(filter(None, (reason, advice, command))))
        self.reason, self.advice, self.command = reason, advice, command


class Invocation(NamedTuple):
    """The command that was given, from which to make one that would work."""

    program: Sequence[str] = ("rawprobe",)
    """Its words, which are to work under sudo too."""
    name: str = "verify"
    options: Sequence[str] = ()
    """Without --witness."""
    launcher: Sequence[str] = ("LAUNCHER...",)

    def _text(self, *words: str) -> str:
        return shlex.join(map(without_logins, words))

    def with_sudo(self) -> str:
        return self._text("sudo", *self.program, self.name, *self.options, "--", *self.launcher)

    def at(self, *witness: str, as_root: bool = False) -> str:
        options = self.options if self.name == "verify" else ()
        words = [*self.program, "verify", *options, "--witness", *witness, "--", *self.launcher]
        return self._text(*["sudo"] * as_root, *words)

    def at_a_host(self) -> str:
        return self.at("ADDRESS", "--witness-via", "ssh root@HOST", "--witness-copy")


def no_private_internet(cause: str, said: str, is_root: bool, given: Invocation) -> Misplaced:
    """`said` is the kernel's own error."""
    at_uplink = "Listen at this machine's uplink:", given.at(UPLINK, as_root=not is_root)
    as_root = "Run it as root, which still starts the launcher as you:", given.with_sudo()
    at_a_host = "Put the witness on a Linux host that you run:", given.at_a_host()
    why, remedy = {
        NOT_LINUX: ("only Linux has network namespaces", at_a_host),
        GVISOR: ("this is gVisor, which has too little of Linux's networking", at_a_host),
        NO_NAMESPACES: (f"user namespaces are not allowed here ({said})", at_uplink),
        STRIPPED: (
            f"a user namespace gets no capabilities here, as under Ubuntu's AppArmor rule ({said})",
            at_uplink if is_root else as_root,
        ),
        NO_PROC: (
            f"a new /proc is refused, as where a container masks its own ({said})",
            at_uplink,
        ),
        NO_LINK: (f"the kernel gives it no veth link or packet socket ({said})", at_uplink),
    }[cause]
    return Misplaced(f"There can be no private internet: {why}.", *remedy)
