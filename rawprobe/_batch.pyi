from collections.abc import Callable, Iterable
from socket import socket
from typing import Any, Self, final

def to_darwin(packet: bytes) -> bytes: ...
def from_darwin(packet: bytes) -> bytes: ...

@final
class Outbox:
    def __new__(
        cls,
        messages: Iterable[object],
        locate: Callable[[object], tuple[bytes, int]],
        with_source: Callable[[Any, Any], object],
        family: int,
        protocol: int,
        header_included: bool,
        checksum_offset: int,
        checksum_source: bytes,
        is_darwin: bool,
    ) -> Self: ...
    @property
    def sent(self) -> int: ...
    @property
    def sent_bytes(self) -> int: ...
    @property
    def skipped(self) -> int: ...
    def refill(self) -> bool: ...
    def send(self, sock: socket) -> Exception | None: ...
    def skip(self) -> None: ...

@final
class Inbox:
    def __new__(
        cls,
        record_type: type[tuple[Any, ...]],
        name_zone: Callable[[int], str],
        capacity: int,
        is_darwin: bool,
    ) -> Self: ...
    def receive(self, sock: socket, most: int) -> list[Any]: ...
    def dropped(self, sock: socket) -> int | None: ...
