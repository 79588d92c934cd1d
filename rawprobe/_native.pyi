import sys
from array import array
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar, final

from typing_extensions import disjoint_base

MAX_PROBES: int
MAX_LANES: int
MAX_UNRESOLVED: int
MAX_WORKERS: int
STEADY_PAYLOAD: int
TOKEN_BYTES: int

@final
class Table:
    def __new__(cls, spans: bytes, ports: bytes, rounds: int) -> Self: ...
    def __len__(self) -> int: ...
    def __setstate__(self, records: bytes) -> None: ...
    def row(
        self, index: int
    ) -> tuple[
        int,
        bytes,
        int,
        int,
        float | None,
        bytes | None,
        int | None,
        int | None,
        int | None,
        int | None,
        int,
        bool,
        bool,
        bool,
        float | None,
        int,
    ]: ...
    def count_answered_slots(self) -> int: ...

@final
class View:
    def __new__(cls, table: Table, indices: range | array[int]) -> Self: ...
    def count_outcomes(self) -> list[int]: ...
    def select(self, outcome_mask: int, most: int) -> bytearray: ...
    def totals(self) -> tuple[int, int, int, int, int, int, int, int]: ...
    def host_stretches(self, outcome_mask: int) -> bytearray: ...
    def gather_hosts(self) -> bytearray: ...
    def numbers(self, column: int) -> bytearray: ...

@disjoint_base
class TypedBuffer:
    def __new__(cls, data: bytearray, format: str) -> Self: ...
    def __len__(self) -> int: ...
    if sys.version_info >= (3, 12):
        def __buffer__(self, flags: int, /) -> memoryview: ...

FIRST_HOLE: int

_Item = TypeVar("_Item")

def write_lines(
    rows: View,
    describe_span: Callable[[int], tuple[int, int, bytes | None, dict[int, bytes]]],
    make_pattern: Callable[[tuple[Any, ...]], bytes],
) -> bytearray: ...
def widen_cells(cells: bytes, count: int) -> tuple[bytearray, int]: ...
def take_addresses(
    iterator: Iterator[_Item], most: int
) -> tuple[bytes, int, dict[int, str], list[_Item]]: ...
def runs_to_spans(runs: bytes, model: bytes) -> bytearray: ...
def runs_touch(runs: bytes, family: int, first: bytes, last: bytes) -> bool: ...

@final
class Engine:
    def __new__(
        cls,
        table: Table,
        *,
        timeout: int,
        interval: int,
        hurry: bool,
        rate: float,
        retries: int,
        window: int,
        lanes: int,
        echo_size: int,
        payloads: tuple[tuple[int, bytes], ...],
        on_link: bytes,
        source: bytes,
        interface: bytes,
        ttl: int,
        tos: int,
        dont_fragment: bool,
        receive_buffer: int,
        keeps_log: bool,
        skips_unsent: bool = False,
        route_edges: bytes = b"",
        flow_ports: bytes | None = None,
        is_serial: bool = False,
        token_at: int = 0,
        worker: int = 0,
        workers: int = 1,
        leader: Engine | None = None,
    ) -> Self: ...
    def run(self, nanoseconds: int) -> bool: ...
    def close(self) -> None: ...
    def take_settled(self) -> bytes: ...
    def lacks_icmp_socket(self) -> bool: ...
    def lacks_syn_socket(self) -> bool: ...
    def anonymous_replies(self) -> int: ...
    def wake_up(self) -> tuple[int, float]: ...
    def flow_port(self, flow: int) -> int: ...
    def labels(self, index: int) -> list[int]: ...
    def socket_types(self) -> list[str]: ...
    def counters(self) -> dict[str, int]: ...
