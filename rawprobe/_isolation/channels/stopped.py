"""A long list has hundreds of near misses. Those that were stopped are reported as a count."""

from collections import Counter
from collections.abc import Iterable, Iterator

from ..observation import Observation, ObservationKind


def is_stopped(kind: ObservationKind) -> bool:
    return kind >= ObservationKind.INDISTINCT


def summed_up(observations: Iterable[Observation]) -> Iterator[Observation]:
    """The same observations, with one for all the near misses that were stopped alike."""
    stopped = Counter[Observation]()
    for seen in observations:
        if seen.is_derived and is_stopped(seen.kind):
            stopped[
                Observation(seen.kind, seen.reason, via=seen.via, responder=seen.responder)
            ] += 1
        else:
            yield seen
    for seen, count in stopped.items():
        yield seen._replace(target=f"{count:,} near miss{'es' * (count > 1)}", is_derived=True)
