"""A packet as a line, a list of fields, a dictionary, and the expression that builds it."""

from collections.abc import Iterator
from typing import Any

from .._text import plural
from .._wire import DERIVED
from .base import BaseLayer
from .fields import Fixed, Variable

_BYTES_IN_A_LINE = 16
_VISIBLE = bytes(byte if 32 <= byte < 127 else ord(".") for byte in range(256))


def text(value: object) -> str:
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, bool):
        return "yes" if value else "no"
    if type(value) is tuple:
        return " ".join(filter(None, map(text, value)))
    return "" if value is None else str(value)


def listed(values: tuple[object, ...]) -> str:
    return ", ".join(map(text, values))


def _line(packet: BaseLayer) -> str:
    parts = [" ".join([type(layer).__name__, *layer._brief()]) for layer in packet.layers]
    last = packet.layers[-1]
    if last.inner is not None:
        return f"{' / '.join(parts)} quoting {_line(last.inner)}"
    return " / ".join([*parts, plural(len(last.payload), "byte")] if last.payload else parts)


def summary(packet: BaseLayer) -> str:
    wrong = [layer for layer in packet.layers if layer.checksum_status == "wrong"]
    notes = [f"wrong {type(layer).__name__} checksum" for layer in wrong]
    if problem := packet.problem:
        notes.append(problem)
    return f"{_line(packet)} ({'; '.join(notes)})" if notes else _line(packet)


def _detail(layer: BaseLayer, name: str) -> list[str]:
    value = getattr(layer, name)
    if value is None:
        return ["(cut off)"]
    if name == "checksum":
        is_wrong = layer.checksum_status == "wrong"
        advice = f", should be {layer._at['right_checksum']:#06x}" if is_wrong else ""
        return [f"{value:#06x} ({layer.checksum_status}{advice})"]
    if name == "type" and (meaning := getattr(layer, "meaning", None)):
        return [f"{value} ({meaning})"]
    if isinstance(value, bytes):
        return list(hex_dump(value))
    return [text(item) for item in value] if isinstance(value, tuple) else [text(value) or "none"]


def hex_dump(data: bytes) -> Iterator[str]:
    for at in range(0, len(data), _BYTES_IN_A_LINE):
        row = data[at : at + _BYTES_IN_A_LINE]
        yield f"{at:04x}  {row.hex(' '):<47}  {row.translate(_VISIBLE).decode()}"


def details(packet: BaseLayer) -> Iterator[str]:
    for layer in packet.layers:
        yield type(layer).__name__
        for name in layer._shown():
            for index, line in enumerate(_detail(layer, name)):
                yield f"  {'' if index else name:<17}{line}"
    last = packet.layers[-1]
    if last.inner is not None:
        yield "Quote"
        yield from (f"  {line}" for line in details(last.inner))
    elif last.payload:
        yield f"Payload, {plural(len(last.payload), 'byte')}"
        yield from (f"  {line}" for line in hex_dump(last.payload))
    if problem := packet.problem:
        yield f"Incomplete: {problem}"


def _plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        return value._asdict()
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return value.hex() if isinstance(value, bytes) else value


def _layer_as_dict(layer: BaseLayer) -> dict[str, Any]:
    fields = {name: _plain(getattr(layer, name)) for name in layer._shown()}
    status = {"checksum_status": layer.checksum_status} if layer.checksum_status else {}
    return {"layer": type(layer).__name__, **fields, **status}


def as_dict(packet: BaseLayer) -> dict[str, Any]:
    last = packet.layers[-1]
    return {
        "layers": [_layer_as_dict(layer) for layer in packet.layers],
        "payload": last.payload.hex(),
        "quote": None if last.inner is None else as_dict(last.inner),
        "checksums_ok": packet.checksums_ok,
        "problem": packet.problem,
    }


def _arguments(layer: BaseLayer) -> Iterator[str]:
    blank, derived = type(layer)(), layer._at["derived"]
    for name in layer._shown():
        field, value = layer._form.fields[name], getattr(layer, name)
        is_needed = value != getattr(blank, name) or name in layer._essential
        # With only bytes inside, nothing says what the next protocol is.
        if isinstance(field, Fixed) and field.derived & ~(0 if layer.inner else DERIVED["next"]):
            is_needed = not derived & field.derived
        if isinstance(field, Variable) and isinstance(value, tuple):
            raw = field.raw(layer)
            is_needed = raw != field.raw(blank)
            value = list(value) if field.is_faithful(raw) else raw
        if is_needed:
            yield f"{name}={value:#06x}" if name == "checksum" else f"{name}={value!r}"


def expression(layer: BaseLayer) -> str:
    if len(layer.header) < len(layer._form.fixed) or len(layer.header) % 4:
        # No arguments build a header that is cut off.
        return f"parse({bytes(layer)!r}, {type(layer).__name__})"
    own = f"{type(layer).__name__}({', '.join(_arguments(layer))})"
    rest = layer._carried()
    return f"{own} / {rest!r}" if rest else own
