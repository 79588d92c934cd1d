from typing import Final

from _typeshed import ReadableBuffer

CHECKSUM_PATH: Final[str]

def checksum(data: ReadableBuffer, /) -> int: ...
def portable_checksum(data: ReadableBuffer, /) -> int: ...
