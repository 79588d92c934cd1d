"""What every layer can do. The subclasses only list their fields."""

from inspect import Parameter, Signature
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    NoReturn,
    Self,
    TypeVar,
    dataclass_transform,
)

from .. import _wire
from .._public import public
from .._text import quoted
from . import views
from .base import NAMES, BaseLayer, Form
from .errors import PacketError
from .fields import Field, Fixed, Variable

_Layer = TypeVar("_Layer", bound="Layer")

CLASSES: dict[int, type["Layer"]] = {}


def _form_of(cls: type["Layer"], protocol: int, size: int) -> Form:
    members = [member for base in reversed(cls.__mro__) for member in vars(base).items()]
    fields = {name: field for name, field in members if isinstance(field, Field)}
    fixed = [field for field in fields.values() if isinstance(field, Fixed)]
    header, derived, options = 0, cls._derived_besides_fields, b""
    for name, field in fields.items():
        field.__set_name__(cls, name)
        if isinstance(field, Variable) and not field.is_trailer:
            options = field.encode(b"")
    for field in fixed:
        header |= field.default << (size * 8 - field.offset - field.width)
        derived |= field.derived
        field.overrides = sum(other.derived for other in fixed if field.overlaps(other))
    return Form(protocol, header.to_bytes(size), options, derived, fields)


def _signature_of(form: Form) -> Signature:
    """For `help`. A field that is computed when left out shows None."""

    def default(field: Field) -> object:
        if isinstance(field, Fixed):
            return None if field.derived else field.default
        return b""

    return Signature(
        [
            Parameter(name, Parameter.KEYWORD_ONLY, default=default(field))
            for name, field in form.fields.items()
        ]
    )


@dataclass_transform(kw_only_default=True, eq_default=False, frozen_default=True)
class _Typed(BaseLayer):
    """Tells type checkers that fields are also the constructor's arguments."""

    __slots__ = ()


@public("rawprobe.packet")
class Layer(_Typed):
    """A header and all that it carries. A packet is its outermost layer.

    Layers never change: `/` and `replace` make new ones.
    """

    __slots__ = ()
    __signature__: ClassVar[Signature]
    _derived_besides_fields: ClassVar[int] = 0

    def __init_subclass__(cls, protocol: int | None = None, size: int = 0) -> None:
        if protocol is not None:
            cls._form = _form_of(cls, protocol, size)
            CLASSES[protocol], NAMES[protocol] = cls, cls.__name__
            cls.__module__ = Layer.__module__
            cls.__signature__ = _signature_of(cls._form)

    if TYPE_CHECKING:

        @property
        def inner(self) -> "Layer | None": ...

        @property
        def layers(self) -> tuple["Layer", ...]: ...

        def _carried(self) -> "Layer | bytes": ...

    def get(self, cls: type[_Layer], /) -> _Layer | None:
        """The outermost layer of a class, or None."""
        return self[cls] if cls in self else None  # noqa: SIM401

    def replace(self, cls: type["Layer"] | None = None, /, **fields: Any) -> Self:
        """A copy with other values, or another `payload`, in this layer or the one of a class.

        Lengths and checksums follow, unless they were given or were wrong. None computes one.
        """
        if cls is not None and not isinstance(self, cls):
            if self.inner is None or cls not in self:
                raise self._no_layer(cls)
            return self._alone({}) / self.inner.replace(cls, **fields)
        payload: Layer | bytes = fields.pop("payload", self._carried())
        return self._alone(fields) / payload

    def summary(self) -> str:
        """One line, which is also what `str` gives."""
        return views.summary(self)

    def describe(self) -> str:
        """Every field of every layer, one to a line."""
        return "\n".join(views.details(self))

    def to_dict(self) -> dict[str, Any]:
        """Every field of every layer, ready for JSON. Bytes are written in hex."""
        return views.as_dict(self)

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return views.expression(self)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Layer):
            return NotImplemented
        return self._form is other._form and bytes(self) == bytes(other)

    def __hash__(self) -> int:
        return hash(bytes(self))

    if not TYPE_CHECKING:
        # Without this, Python would iterate by calling __getitem__ with numbers.
        __iter__ = None

        def __setattr__(self, name: str, value: object) -> NoReturn:
            raise AttributeError(f"a packet does not change: use .replace({name}=...) for a copy")

    # The errors that _wire raises.

    def _unknown_field(self, name: str) -> TypeError:
        known = ", ".join(self._form.fields)
        return TypeError(f"{type(self).__name__} has no field {quoted(name)}; it has {known}")

    def _no_layer(self, cls: type) -> KeyError:
        names = " / ".join(type(layer).__name__ for layer in self.layers)
        quote = self.layers[-1].inner
        hint = "; look in its quote" if quote is not None and cls in quote else ""
        return KeyError(f"there is no {cls.__name__} layer in {names}{hint}")

    def _as_payload(self, value: Any) -> bytes:
        try:
            return bytes(memoryview(value))
        except TypeError:
            raise TypeError(f"a payload is a layer or bytes, not {quoted(value)}") from None

    def _too_deep(self) -> PacketError:
        return PacketError(f"a packet has at most {_wire.MAX_LAYERS} layers")

    def _overflow(self, derived: int, at: "_wire.Place") -> PacketError:
        for field in self._form.fields.values():
            if isinstance(field, Fixed) and field.derived == derived:
                carried = at["trailer"] - at["payload"]
                return PacketError(f"{field.label} is too small for {carried:,} bytes of payload")
        return PacketError(f"this type of {type(self).__name__} message cannot have extensions")
