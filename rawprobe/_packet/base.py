"""What can be read from a layer. Its fields and views need no more than this."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from .. import _wire
from .errors import unreadable

NAMES: dict[int, str] = {}
"""Of the layers, by protocol number."""


class Form(NamedTuple):
    """In the order that _wire reads it."""

    protocol: int
    fixed: bytes
    options: bytes
    derived: int
    fields: dict[str, Any]


class BaseLayer(_wire.Stacked):
    __slots__ = ()
    _form: ClassVar[Form]
    # The fields that repr shows even at their defaults.
    _essential: ClassVar[tuple[str, ...]] = ()
    _quotes: ClassVar[bool] = False

    if TYPE_CHECKING:

        @property
        def inner(self) -> "BaseLayer | None": ...

    @property
    def layers(self) -> tuple["BaseLayer", ...]:
        """This layer and those inside it. A packet that ICMP quotes is not among them."""
        return (self,) if self.inner is None or self._quotes else (self, *self.inner.layers)

    @property
    def checksum_status(self) -> str | None:
        """Of this layer alone: "right", "wrong", "absent", "unchecked", or None if it has none."""
        return _wire.SUM_STATES.get(self._sum_state)

    @property
    def checksums_ok(self) -> bool:
        """Whether no checksum is wrong. One that covers missing bytes cannot be checked."""
        return all(layer.checksum_status != "wrong" for layer in self.layers)

    @property
    def problem(self) -> str | None:
        """Why the packet is cut off or could not be read to its end. Being a fragment is none."""
        for layer in self.layers:
            if problem := next(layer._problems(), None):
                return problem
            if getattr(layer, "more_fragments", False):
                break
        return None

    def _carried(self) -> "BaseLayer | bytes":
        """What was stacked on this layer, without the zeros that extend a short quote."""
        return self.inner or self.payload[: len(self.payload) - self._at["filler"]]

    # For subclasses to refine.

    def _shown(self) -> list[str]:
        """The names of the fields that mean something in this header."""
        return list(self._form.fields)

    def _brief(self) -> Iterator[str]:
        """The words after its name in a summary."""
        yield from ()

    def _stated_length(self) -> int:
        """Of the header and payload, if the header gives one."""
        return 0

    def _problems(self) -> Iterator[str]:
        present, at = len(self.header) + len(self.payload), self._at
        if self._stated_length() > present:
            name = type(self).__name__
            yield f"{name} states {self._stated_length():,} bytes, and {present:,} are present"
        if at["unread_status"] and not getattr(self, "more_fragments", False):
            name = ("quoted " if self._quotes else "") + NAMES[at["unread_protocol"]]
            yield unreadable(name, at["unread_status"], self.payload)
