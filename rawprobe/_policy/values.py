"""The one reader of typed values in JSON, TOML and YAML documents. Errors name the place."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from .._errors import OptionError, PolicyError, TargetError
from .._text import UNDECODABLE, printable, quoted, suggestion

_CONTAINERS: dict[type, str] = {list: "a list", dict: "a mapping"}
_VARIABLE = r"\$\{\{.*?\}\}|\{\{.*?\}\}|\$\{[^}]*\}|\$\([^)]*\)|\$\w+"


def refuse_variables(text: str) -> None:
    if variable := re.search(_VARIABLE, text[:1024]):
        raise TargetError(f"fill in the variable {quoted(variable[0])} first")


class Field:
    """A value in a document, and its place. One that is missing or null reads as empty.

    `owner` names the file, or the object in it. `written` is the file's text, to find lines in.
    """

    def __init__(self, value: Any, owner: str, path: str = "", written: str = "") -> None:
        self.value = value
        self.owner = owner
        self.path = path
        self.written = written

    def _child(self, value: Any, step: str) -> "Field":
        return Field(value, self.owner, f"{self.path}{step}".removeprefix("."), self.written)

    def _line(self) -> int | None:
        """The parsers keep no positions, so it is known if the value or its key stands once."""
        for word in (self.value, self.path.rpartition(".")[2]):
            if isinstance(word, str) and word.strip():
                pattern = re.compile(rf"(?<![\w.*-]){re.escape(word[:200])}(?![\w.-])")
                first = pattern.search(self.written)
                if first and not pattern.search(self.written, first.end()):
                    return self.written.count("\n", 0, first.start()) + 1
        return None

    @property
    def place(self) -> str:
        line = self._line()
        return f"{self.owner}, line {line}" if line else self.owner

    def error(self, problem: str) -> PolicyError:
        """The problem continues a sentence that begins with the field's path."""
        return self.refusal(f"{self.path or 'it'} {problem}")

    def refusal(self, sentence: str) -> PolicyError:
        return PolicyError(printable(f"{self.place}: {sentence}"))

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Gives this place to the errors of whatever parses the value."""
        try:
            yield
        except (TargetError, OptionError) as error:
            is_named = str(error).startswith(self.path)
            raise self.refusal(str(error) if is_named else f"{self.path}: {error}") from None

    def _as(self, kind: type, what: str) -> Any:
        if self.value is None:
            return kind()
        if type(self.value) is not kind:
            shown = _CONTAINERS.get(type(self.value)) or quoted(self.value)
            raise self.error(f"must be {what}, not {shown}")
        return self.value

    def __bool__(self) -> bool:
        return bool(self.value)

    @property
    def is_given(self) -> bool:
        return self.value is not None

    def __getitem__(self, key: str) -> "Field":
        return self._child(self._as(dict, "a mapping").get(key), f".{key}")

    def __iter__(self) -> Iterator["Field"]:
        for position, item in enumerate(self._as(list, "a list")):
            yield self._child(item, f"[{position}]")

    def each(self) -> list["Field"]:
        """The items, where a lone value counts as a list of one."""
        return list(self) if isinstance(self.value, list | None) else [self]

    def keys(self) -> list[str]:
        keys = list(self._as(dict, "a mapping"))
        for key in keys:
            if not isinstance(key, str):
                raise self.error(f"has a key that YAML reads as {quoted(key)}; put it in quotes")
        return keys

    def _unknown(self, key: str, advice: str) -> PolicyError:
        return self[key].refusal(f"{self.path or 'it'} has the unknown key {quoted(key)}; {advice}")

    def having_only(self, known: Collection[str]) -> "Field":
        """A misspelt key would otherwise read as one left out, which often permits everything."""
        for key in self.keys():
            if key not in known:
                raise self._unknown(key, suggestion(key, known))
        return self

    def refuse_misspelt(self, known: Collection[str]) -> "Field":
        """For settings that take other keys too. Their programs pass over a slip in silence."""
        import difflib

        by_lower = {key.lower(): key for key in known}
        lists = [key for key in by_lower if "domain" in key]
        for key in (key for key in self.keys() if key not in known):
            lower = key.lower()[:80]
            # Any key about domains was meant as one of the lists.
            among, cutoff = (lists, 0.0) if "domain" in lower and lists else (list(by_lower), 0.8)
            for close in difflib.get_close_matches(lower, among, 1, cutoff):
                raise self._unknown(key, f"did you mean {by_lower[close]!r}?")
        return self

    def text(self) -> str:
        text: str = self._as(str, "text in quotes")
        if UNDECODABLE in text:
            raise self.error("has bytes that are not text; save the file as UTF-8")
        return text

    def literal(self) -> str:
        """Text in which a template has left no variable."""
        with self.reading():
            refuse_variables(self.text())
        return self.text()

    def flag(self, default: bool = False) -> bool:
        return bool(self._as(bool, "true or false, without quotes")) if self.is_given else default

    def labels(self) -> dict[str, str]:
        return {key: self[key].text() for key in self.keys()}


def last_given(layers: Iterable[Field]) -> Field:
    """Of one setting in several files or tables, of which later ones override earlier ones."""
    return next((field for field in reversed(list(layers)) if field.is_given), Field(None, ""))
