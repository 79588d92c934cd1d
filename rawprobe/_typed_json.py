"""Reads untrusted JSON values into dataclasses and the like, by their type hints."""

import math
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from enum import Enum
from types import NoneType
from typing import Any, Literal, get_args, get_origin, get_type_hints, is_typeddict

from ._text import quoted

_MAX_DEPTH = 8
# An IPv6 range can hold this many addresses.
_MAX_NUMBER = 1 << 128

_Reader = Callable[[Any], Any]


class Mismatch(Exception):
    """A value of the wrong shape. Its place is filled in on the way out."""

    place = ""


def expected(what: str, value: object) -> Mismatch:
    shown = {list: "a list", dict: "an object", NoneType: "null"}.get(type(value))
    return Mismatch(f"must be {what}, not {shown or quoted(value)}")


def _at(key: str | int, read: _Reader, value: object) -> Any:
    try:
        return read(value)
    except Mismatch as mismatch:
        step = f"[{key}]" if isinstance(key, int) else f".{quoted(key)[1:-1]}"
        mismatch.place = step + mismatch.place
        raise


def _of_type(kind: type, what: str) -> _Reader:
    def read(value: object) -> object:
        if type(value) is not kind:
            raise expected(what, value)
        return value

    return read


_text, _flag = _of_type(str, "text"), _of_type(bool, "true or false")
_list, _object = _of_type(list, "a list"), _of_type(dict, "an object")


def _count(value: object) -> int:
    if type(value) is not int or not 0 <= value <= _MAX_NUMBER:
        raise expected("a whole number from 0 to 2^128", value)
    return value


def _amount(value: object) -> float:
    if type(value) is float and 0 <= value < math.inf:
        return value
    if type(value) is int and 0 <= value <= _MAX_NUMBER:
        return float(value)
    raise expected("a number that is not negative", value)


def _anything(value: object, depth: int = 0) -> object:
    """A member that a later release added. It is kept, if it can be written out again."""
    if isinstance(value, dict | list):
        if depth == _MAX_DEPTH:
            raise Mismatch("is nested too deeply")
        for item in value.values() if isinstance(value, dict) else value:
            _anything(item, depth + 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise expected("a finite number", value)
    return value


def _one_of(choices: dict[str, object]) -> _Reader:
    def read(value: object) -> object:
        if not isinstance(value, str) or value not in choices:
            raise expected(f"one of {', '.join(choices)}", value)
        return choices[value]

    return read


_SIMPLE: dict[object, _Reader] = {
    str: _text,
    bool: _flag,
    int: _count,
    float: _amount,
    Any: _anything,
}


@dataclass
class TypedReader:
    """Unknown members are passed over, since a later release may add some."""

    special: Mapping[object, _Reader]
    """For the hints that need a reader of their own."""
    narrower: Mapping[type, dict[str, Any]]
    """Hints to use in place of a record's own."""
    checks: Mapping[type, Callable[[dict[str, Any]], None]]
    """Each gets a record's members, and may raise Mismatch."""
    open_records: tuple[type, ...]
    """`TypedDict`s that keep their unknown members."""
    _readers: dict[object, _Reader] = field(default_factory=dict, init=False)

    def read(self, hint: object, value: object) -> Any:
        """Raises Mismatch."""
        return self._reader(hint)(value)

    def _reader(self, hint: object) -> _Reader:
        if hint not in self._readers:
            self._readers[hint] = self.special.get(hint) or _SIMPLE.get(hint) or self._build(hint)
        return self._readers[hint]

    def _build(self, hint: Any) -> _Reader:
        origin, arguments = get_origin(hint), get_args(hint)
        if origin is Literal:
            return _one_of({choice: choice for choice in arguments})
        if is_dataclass(hint):
            required = [m.name for m in fields(hint) if m.default is m.default_factory is MISSING]
            return self._record(hint, required)
        if is_typeddict(hint) or hasattr(hint, "_fields"):
            return self._record(hint, list(hint.__annotations__))
        if origin is None and issubclass(hint, Enum):
            return _one_of({member.value: member for member in hint})
        item = self._reader(arguments[1 if origin is dict else 0])
        if origin is dict:
            return lambda value: {key: _at(key, item, each) for key, each in _object(value).items()}
        if origin in (tuple, list):
            return lambda value: origin([_at(i, item, each) for i, each in enumerate(_list(value))])
        assert arguments[1:] == (NoneType,), hint
        return lambda value: None if value is None else item(value)

    def _record(self, kind: Any, required: list[str]) -> _Reader:
        hints = get_type_hints(kind) | self.narrower.get(kind, {})
        readers = {name: self._reader(hint) for name, hint in hints.items()}
        check, is_open = self.checks.get(kind), kind in self.open_records

        def read(value: Any) -> object:
            _object(value)
            for name in required:
                if name not in value:
                    raise Mismatch(f"has no {name!r}")
            members = {key: _at(key, readers[key], value[key]) for key in readers if key in value}
            if check:
                check(members)
            if is_open:
                return {key: _at(key, _anything, item) for key, item in value.items()} | members
            return kind(**members)

        return read
