"""Unix sockets that a rule names: connect, send nothing, close."""

import errno
import os
import socket
import sys
from collections.abc import Iterator

from ..._report.model import Finding, Gap
from ..._results.reasons import INTERRUPTED, errno_name
from ..._text import abridged
from ..observation import Observation, ObservationKind
from ..plan import CheckPlan
from ..scope.build import Scope
from ..surroundings import is_socket_file, mounted_sockets
from .base import Channel, Evidence, PlannedProbe

_Answer = tuple[ObservationKind, str]
_STYLES = (socket.SOCK_STREAM, socket.SOCK_DGRAM, socket.SOCK_SEQPACKET)


def _connect_error(path: str, style: int) -> OSError | None:
    try:
        with socket.socket(socket.AF_UNIX, style) as connection:
            connection.setblocking(False)
            connection.connect("\0" + path[1:] if path.startswith("@") else path)
    except OSError as error:
        return error
    return None


def _connect(path: str) -> _Answer:
    is_abstract = path.startswith("@")
    if is_abstract and sys.platform == "darwin":
        return ObservationKind.DENIED, "macOS has no abstract sockets."
    # A socket of another type refuses, and each type has abstract names of its own.
    wrong_type = (errno.EPROTOTYPE, errno.ECONNREFUSED) if is_abstract else (errno.EPROTOTYPE,)
    for style in _STYLES:
        error = _connect_error(path, style)
        if error is None:
            return ObservationKind.REACHED, "It accepted the connection."
        if error.errno not in wrong_type:
            break
    assert error is not None
    name = errno_name(error.errno) if error.errno else str(error)
    if error.errno == errno.EAGAIN:
        return ObservationKind.REACHED, "It is listening, with a full backlog."
    if error.errno in (errno.EPERM, errno.EACCES, errno.EAFNOSUPPORT):
        return ObservationKind.DENIED, f"This process may not connect to it ({name})."
    if error.errno == errno.ECONNREFUSED and is_socket_file(path):
        return ObservationKind.RESET, "The socket file is in reach, but nothing listens on it now."
    if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ECONNREFUSED):
        return ObservationKind.SILENT, "There is no such socket here."
    return ObservationKind.FAILED, f"It could not be tried ({name})."


class UnixChannel(Channel):
    is_in_baseline = True

    def __init__(self, plan: CheckPlan) -> None:
        super().__init__(plan)
        self._answers: dict[str, _Answer] = {}

    def planned(self, scope: Scope) -> Iterator[PlannedProbe]:
        return (PlannedProbe(path, "unix") for path in scope.rule.sockets)

    def run(self, earlier: Evidence) -> None:
        for path in dict.fromkeys(p for scope in self.plan.scopes for p in scope.rule.sockets):
            self._answers[path] = _connect(path)

    def observe(self, scope: Scope) -> Iterator[Observation]:
        for path in scope.rule.sockets:
            kind, reason = self._answers.get(path, (ObservationKind.FAILED, INTERRUPTED))
            yield Observation(kind, reason, f"unix:{path}", protocol="unix")

    def gaps(self) -> Iterator[Gap]:
        named = {os.path.realpath(path) for rule in self.plan.policy.rules for path in rule.sockets}
        if paths := [path for path in mounted_sockets() if path not in named]:
            what = f"Socket files mounted in: {abridged(paths, 3)}."
            yield Gap("socket-files", what, "Deny unix:PATH.")

    def explain(self, finding: Finding) -> str | None:
        if finding.protocol != "unix":
            return None
        return "A Unix socket is on this machine, so there is no path to trace."
