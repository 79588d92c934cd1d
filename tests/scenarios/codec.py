"""The judge's inputs as JSON. Equal values are written once, and fields go by their names."""

import enum
from importlib import import_module

from rawprobe._intervals import Intervals


def _name(kind):
    return f"{kind.__module__}:{kind.__qualname__}"


def _row(value, place):
    if isinstance(value, enum.Enum):
        return ["enum", _name(type(value)), value.name]
    if isinstance(value, Intervals):
        return ["intervals", value.ranges]
    if isinstance(value, bytes):
        return ["bytes", value.hex()]
    if hasattr(value, "_fields"):
        usual = value._field_defaults
        given = {k: v for k, v in value._asdict().items() if k not in usual or v != usual[k]}
        return ["record", _name(type(value)), {key: place(each) for key, each in given.items()}]
    if isinstance(value, tuple | list | frozenset):
        return [type(value).__name__, list(map(place, value))]
    return ["plain", value]


def encoded(root):
    """Rows, each of which refers to earlier ones by their places. The last is the root."""
    rows, places = [], {}

    def place(value):
        row = _row(value, place)
        if (key := repr(row)) not in places:
            places[key] = len(rows)
            rows.append(row)
        return places[key]

    place(root)
    return rows


def _class(name):
    module, _, attribute = name.partition(":")
    return getattr(import_module(module), attribute)


def decoded(rows):
    values = []
    for row in rows:
        match row:
            case ["enum", name, member]:
                value = _class(name)[member]
            case ["intervals", ranges]:
                value = Intervals(map(tuple, ranges))
            case ["bytes", digits]:
                value = bytes.fromhex(digits)
            case ["record", name, fields]:
                value = _class(name)(**{key: values[place] for key, place in fields.items()})
            case ["plain", value]:
                pass
            case [kind, places]:
                collect = {"tuple": tuple, "list": list, "frozenset": frozenset}[kind]
                value = collect(values[place] for place in places)
        values.append(value)
    return values[-1]
