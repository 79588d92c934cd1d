"""Why a header cannot be read or built."""

from .._errors import RawprobeError
from .._public import public
from .._wire import MAX_LAYERS, STATUSES

_UNREADABLE = {
    "short": "is cut off",
    "short_options": "is cut off in its options",
    "bad_version": "has the wrong version",
    "bad_header_length": "states a header length of less than 20 bytes",
    "bad_length": "states a total length of less than its header length",
    "too_deep": f"is beyond the limit of {MAX_LAYERS} layers",
}


@public("rawprobe.packet")
class PacketError(RawprobeError, ValueError):
    """Bytes that are not a packet, or a value that a field cannot hold."""


def unreadable(name: str, status: int, data: bytes) -> str:
    problem = f"the {name} header {_UNREADABLE[STATUSES[status]]}"
    if STATUSES[status].startswith("short"):
        return f"{problem} at byte {len(data)}"
    return f"{problem}, {data[0] >> 4}" if STATUSES[status] == "bad_version" else problem
