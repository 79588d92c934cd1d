"""A file of an allow list, as lines or as a JSON, TOML or YAML document."""

import json
import os
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from ..._errors import PolicyError
from ..._text import MEBIBYTE, file_label, quoted
from ..._text_file import read_text
from ..values import Field
from .imported import ImportedList

# Looked for in the lines up to the one that a parser stopped at.
_SYNTAX_CAUSES = (
    (r"(?m)^```", "take away the Markdown fence"),
    (r"[\u00a0\u202f\u3000].*\n?.*\Z", "retype the no-break or wide space here"),
    (r"[\u201c\u201d\u2018\u2019].*\Z", "retype the curly quotes here"),
    (r"(?m)(?:^|[ \t,\]}])(?://|/\*)[^\n]*\Z", "it takes no such comment"),
    (r",\s*+[\]}].*\Z", "take away the comma after the last item"),
)
_HELM_ADVICE = (
    (r"(?m)^NOTES:$", "; give what `helm template` prints, which has no notes"),
    (r"(?<!\$)\{\{", "; render a Helm template first"),
)
_DECISIVE_KEY = "(?:allow|den|ask).*|network.*|sandbox|permissions|default|enabled"
# tomllib takes time and memory by the square of a dotted key's length.
_LONG_KEY = r"""(?m)(?:^\[*+|[{,])(?:[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.){32}"""
_TOO_DEEP = "this is nested deeper, or has longer numbers, than settings"


class Source(Field):
    """One file, and the text after "#" that chooses among its lists."""

    def __init__(self, path: str, choice: str | None = None, limit: int = MEBIBYTE) -> None:
        super().__init__(None, file_label(path))
        self.file = path
        self.choice = choice
        self._limit = limit

    @cached_property
    def content(self) -> str:
        return read_text(self.file, "allow list", self._limit, PolicyError)

    def at_line(self, number: int) -> Field:
        return Field(None, f"{self.owner}, line {number}" if number else self.owner)

    def lines(self) -> Iterator[tuple[str, Field]]:
        """Each that is not blank, stripped, with its place."""
        for number, line in enumerate(self.content.split("\n"), 1):
            if line := line.strip():
                yield line, self.at_line(number)

    def named(self, path: str, at: Field, found: ImportedList) -> "Source":
        """A file that this one names. In a checkout it lies beside it, and not under /etc."""
        folder = os.path.dirname(self.file)
        path, beside = os.path.join(folder, path), os.path.join(folder, os.path.basename(path))
        if os.path.isfile(path):
            return Source(path)
        if not os.path.isfile(beside):
            raise at.refusal(f"there is no file {quoted(path)}; put a copy beside {self.owner}")
        found.note(at, f"There is no {path}, so {beside} is read in its place.")
        return Source(os.path.join(".", beside) if beside == "-" else beside)

    def permits_nothing(self, found: ImportedList) -> None:
        """For a file of lines that has no entry. A blank one is more likely an accident."""
        if not self.content.strip():
            raise self.refusal("the file is empty; to permit nothing, write a # comment in it")
        found.note(self, "It has only comments, so nothing is permitted.")

    def _syntax_error(self, language: str, problem: str, line: int) -> PolicyError:
        """The line is not shown, since settings may hold secrets."""
        nearby = "\n".join(self.content.split("\n")[max(0, line - 3) : line])[-1000:]
        causes = (cause for pattern, cause in _SYNTAX_CAUSES if re.search(pattern, nearby))
        cause = next(causes, problem) if self.content.strip() else "the file is empty"
        return self.at_line(line).refusal(f"this is not valid {language}: {cause}")

    def _table(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        """The programs keep the last, so they filter otherwise than was meant."""
        table = dict(pairs)
        for key, value in pairs if len(table) < len(pairs) else ():
            if value != table[key] and re.fullmatch(_DECISIVE_KEY, key):
                raise self.refusal(f"the key {quoted(key)} is given twice; join the two")
        return table

    def json_documents(self) -> Iterator[object]:
        """kubectl prints several objects one after the other."""
        text, decoder, end = self.content, json.JSONDecoder(object_pairs_hook=self._table), 0
        try:
            while (start := re.compile(r"\S").search(text, end)) or not end:
                document, end = decoder.raw_decode(text, start.start() if start else 0)
                yield document
        except PolicyError:
            raise
        except json.JSONDecodeError as error:
            raise self._syntax_error("JSON", error.msg, error.lineno) from None
        except (RecursionError, ValueError):
            raise self.refusal(_TOO_DEEP) from None

    def json(self) -> Field:
        document, *others = self.json_documents()
        if others or not isinstance(document, dict):
            raise self.refusal("these are not settings; they are one object, within { }")
        return Field(document, self.owner, written=self.content)

    def toml(self) -> Field:
        import tomllib

        text = self.content
        try:
            if re.search(_LONG_KEY, text):
                raise RecursionError
            return Field(tomllib.loads(text), self.owner, written=text)
        except ValueError as error:
            problem, _, place = str(error).partition(" (at ")
            line = re.match("line ([0-9]+)", place)
            raise self._syntax_error("TOML", problem, int(line[1]) if line else 0) from None
        except RecursionError:
            raise self.refusal(_TOO_DEEP) from None

    def yaml_documents(self, text: str, instead: str = "", is_typed: bool = True) -> list[object]:
        """Of `text`, which begins the file. If not typed, every scalar is text, `on` included."""
        try:
            import yaml
        except ImportError:
            raise self.refusal(f"YAML needs `pip install 'rawprobe[yaml]'`{instead}") from None

        class Loader(yaml.SafeLoader):
            def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
                tag = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
                # To Kubernetes a date is text, and so is a bare "=".
                texts = ("timestamp", "value", *(() if is_typed else ("bool", "int", "float")))
                return self.DEFAULT_SCALAR_TAG if tag.endswith(texts) else tag

            def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
                """Where two objects lack the --- between them, PyYAML drops the first."""
                node, seen = super().compose_mapping_node(anchor), dict[str, object]()
                for key, value in (p for p in node.value if isinstance(p[0], yaml.ScalarNode)):
                    # Helm charts often repeat a label with its value, and then nothing is lost.
                    said = value.value if isinstance(value, yaml.ScalarNode) else value
                    if seen.setdefault(key.value, said) != said:
                        problem = f"the key {quoted(key.value)} is given twice"
                        raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                return node

        try:
            return list(yaml.load_all(text, Loader))
        except (yaml.YAMLError, ValueError) as error:
            problem = " ".join(str(getattr(error, "problem", None) or error).split())
            problem += next((advice for sign, advice in _HELM_ADVICE if re.search(sign, text)), "")
            mark = getattr(error, "problem_mark", None)
            raise self._syntax_error("YAML", problem, mark.line + 1 if mark else 0) from None
        except RecursionError:
            raise self.refusal(_TOO_DEEP) from None

    def workflow(self, text: str, instead: str = "") -> Field:
        documents = self.yaml_documents(text, instead, is_typed=False)
        document, *others = [each for each in documents if each is not None] or [None]
        if others:
            raise self.refusal("a workflow is one YAML document, and this is several")
        return Field(document, self.owner, written=text)
