from array import array
from typing import TypeAlias

from typing_extensions import disjoint_base

_Ranges: TypeAlias = list[tuple[int, int]]

def drops(descriptor: int, /) -> int: ...

@disjoint_base
class Tally:
    def expect(self, token: bytes, mss: int, /) -> None: ...
    def receive(self, descriptor: int, protocol: int | None, most: int, /) -> int: ...
    def add_payload(self, source: bytes, protocol: int, port: int, payload: bytes, /) -> None: ...
    def add_syn(self, port: int, /) -> None: ...
    def heard(
        self,
    ) -> tuple[_Ranges, _Ranges, _Ranges, list[bytes], list[tuple[int, int, int, bytes]]]: ...

@disjoint_base
class PortSweep:
    def __init__(
        self,
        is_tcp: bool,
        target: bytes,
        source: bytes,
        interface: bytes,
        is_mirrored: bool,
        mss: int,
        payload: bytes,
        /,
    ) -> None: ...
    def send(self, ports: array[int], /) -> int: ...
    def close(self) -> None: ...
    @property
    def refused(self) -> int: ...
    @property
    def refusal(self) -> int: ...
    @property
    def error(self) -> int: ...
