"""Runs a command under a real seccomp filter that makes chosen system calls fail."""

import ctypes
import errno
import json
import os
import signal
import struct
import sys

_NUMBERS = {  # x86_64, then the generic table of aarch64 and riscv64
    "poll": (7, 73),  # ppoll, where there is no poll
    "socket": (41, 198),
    "connect": (42, 203),
    "sendto": (44, 206),
    "recvfrom": (45, 207),
    "sendmsg": (46, 211),
    "recvmsg": (47, 212),
    "bind": (49, 200),
    "getsockname": (51, 204),
    "socketpair": (53, 199),
    "setsockopt": (54, 208),
    "getsockopt": (55, 209),
    "unshare": (272, 97),
    "epoll_create1": (291, 20),
    "recvmmsg": (299, 243),
    "sendmmsg": (307, 269),
    "io_uring_setup": (425, 425),
    "io_uring_enter": (426, 426),
}
_COLUMN = {"x86_64": 0, "aarch64": 1, "riscv64": 1}

_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_CALL_OFFSET, _FIRST_ARGUMENT_OFFSET = 0, 16
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _MODE_FILTER = 22, 38, 2


def refusing(*calls, error=errno.EPERM, first_argument=None):
    """A `wrapper` for `Host.run`. Add two together for two filters.

    `refusing("socket", first_argument=socket.AF_NETLINK)` refuses one address family only.
    """
    numbers = [_NUMBERS[call][_COLUMN[os.uname().machine]] for call in calls]
    return [sys.executable, "-IS", __file__, json.dumps([numbers, error, first_argument])]


def _program(numbers, error, first_argument):
    refusal = [(_RETURN, 0, 0, _FAIL_WITH | error)]
    if first_argument is not None:
        refusal[:0] = [
            (_LOAD, 0, 0, _FIRST_ARGUMENT_OFFSET),
            (_JUMP_IF_EQUAL, 0, 1, first_argument),
        ]
    for number in numbers:
        yield from [
            (_LOAD, 0, 0, _CALL_OFFSET),
            (_JUMP_IF_EQUAL, 0, len(refusal), number),
            *refusal,
        ]
    yield _RETURN, 0, 0, _ALLOW


def _install(instructions):
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *i) for i in instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    prctl, word = ctypes.CDLL(None, use_errno=True).prctl, ctypes.c_ulong
    if prctl(_PR_SET_NO_NEW_PRIVS, word(1), word(0), word(0), word(0)) or prctl(
        _PR_SET_SECCOMP, word(_MODE_FILTER), program
    ):
        raise OSError(ctypes.get_errno(), "cannot install a seccomp filter")


if __name__ == "__main__":
    _install(list(_program(*json.loads(sys.argv[1]))))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that.
    os.execvp(sys.argv[2], sys.argv[2:])
