"""Reads values out of a policy's TOML tables, with errors that name the place."""

import re
import tomllib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from .._errors import OptionError, PolicyError, TargetError
from .._text import printable, quoted, suggestion
from . import toml_mistakes

T = TypeVar("T")

_TOO_SHORT_TO_HURT = 4096


class TomlTable:
    """One table of a document. `header` is (key, position) for an item of an array of tables."""

    def __init__(
        self,
        values: dict[str, object],
        source: str,
        text: str,
        header: tuple[str, int] | None = None,
    ) -> None:
        self.values = values
        self._source = source
        self._text = text
        self._header = header

    def subtables(self, key: str) -> Iterator["TomlTable"]:
        for position, values in enumerate(self.items(key)):
            if not isinstance(values, dict):
                raise self.error(key, f"write each rule as a [[{key}]] table with `targets`")
            yield TomlTable(values, self._source, self._text, (key, position))

    def _line_of(self, key: str, message: str) -> int | None:
        """tomllib keeps no positions, so the text is searched."""
        start = 0
        if self._header:
            name, position = self._header
            headers = list(re.finditer(rf"(?m)^[ \t]*\[\[?\s*{name}\s*\]", self._text))
            if position >= len(headers):
                return None
            start = headers[position].start()
        if key:
            pattern = re.compile(rf"(?m)^[ \t]*[\[\"']*{re.escape(key)}[\]\"']*[ \t]*(?:[=.#]|$)")
            if not (found := pattern.search(self._text, start)):
                return None
            start = found.start()
            # In a list that runs over several lines, point at the item that the message quotes.
            if item := re.search("'([^']+)'", message):
                start = max(start, self._text.find(f'"{item[1]}"', start))
        return self._text.count("\n", 0, start) + 1 if key or self._header else None

    @property
    def place(self) -> str:
        """Without the line, which is slow to find."""
        if not self._header:
            return self._source
        return f"{self._source}, {self._header[0]} rule {self._header[1] + 1}"

    def error(self, key: str, message: str) -> PolicyError:
        line = self._line_of(key, message)
        place = f"{self.place}, line {line}" if line else self.place
        return PolicyError(f"{place}: {message}")

    @contextmanager
    def reading(self, key: str) -> Iterator[None]:
        try:
            yield
        except (TargetError, OptionError) as error:
            prefix = "" if str(error).startswith(key) else f"{key}: "
            raise self.error(key, f"{prefix}{error}") from None

    def refuse_unknown(self, known: Collection[str], belongs_above: Collection[str] = ()) -> None:
        for key in self.values:
            if key not in known:
                misplaced = "it belongs above the first rule" if key in belongs_above else ""
                hint = misplaced or suggestion(key, known)
                raise self.error(key, f"unknown key {quoted(key)}; {hint}")

    def items(self, key: str) -> list[object]:
        """A lone value counts as a list of one."""
        value = self.values.get(key, [])
        return value if isinstance(value, list) else [value]

    def parsed(self, key: str, parse: Callable[[str], list[T]]) -> tuple[T, ...]:
        """Each string of a list, turned into any number of values."""
        found: list[T] = []
        for item in self.items(key):
            if not isinstance(item, str):
                kind = type(item).__name__
                shown = f"a {kind}" if isinstance(item, list | dict) else quoted(item)
                raise self.error(key, f"{key} takes text in quotes, not {shown}")
            with self.reading(key):
                found += parse(item)
        return tuple(found)


def read_table(text: str, source: str) -> TomlTable:
    if len(text) <= _TOO_SHORT_TO_HURT:
        with suppress(ValueError, RecursionError):
            return TomlTable(tomllib.loads(text), source, text)
    text = toml_mistakes.mended(text)
    if line := toml_mistakes.too_deep(text):
        raise PolicyError(f"{source}, line {line}: this is nested deeper than a policy is")
    try:
        return TomlTable(tomllib.loads(text), source, text)
    except (ValueError, RecursionError) as error:
        advice = toml_mistakes.advice(text, str(error))
        raise PolicyError(f"{source} is not valid TOML: {printable(str(error))}{advice}") from None
