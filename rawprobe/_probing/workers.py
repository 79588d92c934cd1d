"""Keeps the engines of a run going: one on the caller's thread, or several on their own."""

import threading
from collections import deque
from collections.abc import Sequence
from typing import Protocol

from .. import _native
from .._errors import RawprobeError
from .engines import close_all

SLICE = 0.02  # seconds between signal checks, and between batches of results


class Workers(Protocol):
    """Whatever fills a run's records."""

    def advance(self, seconds: float) -> bool:
        """Returns after about that long at most. True when every probe is settled."""

    def wake_up(self) -> tuple[int | None, float]:
        """A descriptor to watch, and the seconds after which to advance even if it is quiet."""

    def close(self) -> None:
        """Tells them to stop. Safe from any thread, and twice."""

    def join(self) -> None:
        """After `close`, waits until they have."""

    def take_settled(self) -> bytes: ...

    def counters(self) -> list[dict[str, int]]: ...

    def socket_types(self) -> set[str]: ...


def wait_failure(error: OSError) -> str:
    return f"the probe engine could not wait: {error.strerror}"


def _work(engine: _native.Engine, seconds: float) -> bool:
    try:
        return engine.run(round(seconds * 1e9))
    except OSError as error:
        raise RawprobeError(wait_failure(error)) from error


class InlineWorker:
    def __init__(self, engine: _native.Engine) -> None:
        self._engine = engine

    def advance(self, seconds: float) -> bool:
        return _work(self._engine, seconds)

    def wake_up(self) -> tuple[int | None, float]:
        return self._engine.wake_up()

    def close(self) -> None:
        self._engine.close()

    def join(self) -> None:
        pass

    def take_settled(self) -> bytes:
        return self._engine.take_settled()

    def counters(self) -> list[dict[str, int]]:
        return [self._engine.counters()]

    def socket_types(self) -> set[str]:
        return set(self._engine.socket_types())


class WorkerPool:
    """An engine is read only by its own thread, until that has ended."""

    def __init__(self, engines: Sequence[_native.Engine]) -> None:
        self._engines = engines
        self._settled: deque[bytes] = deque()
        self._seen = [(engine.counters(), engine.socket_types()) for engine in engines]
        self._failure: Exception | None = None
        # Not `Thread.join`: interrupted by Ctrl-C, it can take a running thread for ended.
        self._ended = [threading.Event() for _ in engines]
        self._started: list[threading.Thread] = []
        self._unstarted = [
            threading.Thread(target=self._serve, args=[number], name="rawprobe-worker", daemon=True)
            for number in range(len(engines))
        ]

    def _look(self, number: int) -> None:
        engine = self._engines[number]
        self._seen[number] = engine.counters(), engine.socket_types()
        if settled := engine.take_settled():
            self._settled.append(settled)

    def _serve(self, number: int) -> None:
        try:
            is_done = False
            while not is_done:
                is_done = _work(self._engines[number], SLICE)
                self._look(number)
        except Exception as error:
            self._failure = error
        finally:
            self._ended[number].set()

    def _start(self) -> None:
        while self._unstarted:
            self._started.append(thread := self._unstarted.pop())
            try:
                thread.start()
            except RuntimeError as error:
                raise RawprobeError(f"a worker could not start ({error}); use one") from error

    def advance(self, seconds: float) -> bool:
        self._start()
        is_done = all(ended.wait(seconds) for ended in self._ended)
        if self._failure:
            raise self._failure
        return is_done

    def wake_up(self) -> tuple[int | None, float]:
        return None, SLICE / 4

    def close(self) -> None:
        close_all(self._engines)

    def join(self) -> None:
        for thread in self._started:
            if thread.is_alive():
                thread.join()
        for number in range(len(self._engines)):
            self._look(number)

    def take_settled(self) -> bytes:
        return b"".join([self._settled.popleft() for _ in range(len(self._settled))])

    def counters(self) -> list[dict[str, int]]:
        return [counters for counters, _ in self._seen]

    def socket_types(self) -> set[str]:
        return {name for _, names in self._seen for name in names}


def workers_for(engines: Sequence[_native.Engine]) -> Workers:
    return WorkerPool(engines) if engines[1:] else InlineWorker(engines[0])
