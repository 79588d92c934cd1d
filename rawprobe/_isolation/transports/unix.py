"""Unix sockets that a rule names: connect, send nothing, close."""

import errno
import socket
import sys
from collections.abc import Iterator, Sequence

from ..._evidence.replies import Reply, Sign, fact, kernel_refusal, local_failure
from ..._evidence.requests import Request
from ..surroundings import is_socket_file

_STYLES = (socket.SOCK_STREAM, socket.SOCK_DGRAM, socket.SOCK_SEQPACKET)


def _connect_error(path: str, style: int) -> OSError | None:
    try:
        with socket.socket(socket.AF_UNIX, style) as connection:
            connection.setblocking(False)
            connection.connect("\0" + path[1:] if path.startswith("@") else path)
    except OSError as error:
        return error
    return None


def _connect(path: str) -> Reply:
    is_abstract = path.startswith("@")
    if is_abstract and sys.platform == "darwin":
        return kernel_refusal("no-abstract-sockets")
    # A socket of another type refuses, and each type has abstract names of its own.
    wrong_type = (errno.EPROTOTYPE, errno.ECONNREFUSED) if is_abstract else (errno.EPROTOTYPE,)
    for style in _STYLES:
        error = _connect_error(path, style)
        if error is None:
            return fact(Sign.ANSWER, "accepted")
        if error.errno not in wrong_type:
            break
    assert error is not None
    if error.errno == errno.EAGAIN:
        return fact(Sign.ANSWER, "full-backlog")
    if error.errno in (errno.EPERM, errno.EACCES, errno.EAFNOSUPPORT):
        return kernel_refusal("may-not-connect", error.errno)
    if error.errno == errno.ECONNREFUSED and is_socket_file(path):
        return fact(Sign.PORT_CLOSED, "stale-socket")
    if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ECONNREFUSED):
        return fact(Sign.SILENCE, "no-socket")
    return local_failure(error)


class UnixTransport:
    def send(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Reply]]:
        return ((request, _connect(request.host)) for request in requests)
