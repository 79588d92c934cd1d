from typing import Self, final

MAX_PROBES: int
MAX_LANES: int
MAX_UNRESOLVED: int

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
    ]: ...
    def count_outcomes(self, selection: bytes | None) -> list[int]: ...
    def select(self, selection: bytes | None, outcome_mask: int) -> bytes: ...
    def count_answered_slots(self) -> int: ...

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
    ) -> Self: ...
    def run(self, nanoseconds: int) -> bool: ...
    def close(self) -> None: ...
    def take_settled(self) -> bytes: ...
    def lacks_icmp_socket(self) -> bool: ...
    def socket_types(self) -> list[str]: ...
    def counters(self) -> dict[str, int]: ...
