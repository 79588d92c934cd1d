"""Reads Kubernetes objects from JSON or YAML."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ...._errors import PolicyError
from ...._text import MEBIBYTE, file_label, printable, quoted, read_text
from .objects import Field, Manifest, manifests_in

MAX_JSON_BYTES = 64 * MEBIBYTE
# PyYAML takes some seconds for each MiB.
MAX_YAML_BYTES = 2 * MEBIBYTE
_MAX_YAML_VALUES = 1_000_000
_SPACE = re.compile(r"\s*")
_YAML_ADVICE = (
    (r"(?m)^NOTES:$", "; give what `helm template` prints, which has no notes"),
    (r"\{\{", "; render a Helm template first"),
)


def _json_documents(text: str) -> Iterator[object]:
    """kubectl prints several objects one after the other."""
    decoder, end = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        document, end = decoder.raw_decode(text, space.end())
        yield document


def _refuse_runaway_aliases(documents: list[object], source: str) -> None:
    waiting, count = list(documents), 0
    while waiting:
        if isinstance(value := waiting.pop(), dict | list):
            waiting += value.values() if isinstance(value, dict) else value
            if (count := count + len(value)) > _MAX_YAML_VALUES:
                raise PolicyError(f"{source}: its aliases make over {_MAX_YAML_VALUES:,} values")


def _yaml_documents(text: str, source: str) -> list[object]:
    as_json = "or give it as JSON (kubectl get ... -o json)"
    if len(text) > MAX_YAML_BYTES:
        limit = f"{MAX_YAML_BYTES // MEBIBYTE} MiB"
        raise PolicyError(f"{source} is over the limit of {limit} for YAML; split it, {as_json}")
    try:
        import yaml
    except ImportError:
        raise PolicyError(
            f"{source} is not JSON, and YAML needs the [yaml] extra; install rawprobe[yaml],"
            f" {as_json}"
        ) from None

    class Loader(yaml.SafeLoader):
        def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
            """Where two objects lack the --- between them, PyYAML drops the first."""
            node, seen = super().compose_mapping_node(anchor), dict[str, object]()
            for key, value in (each for each in node.value if isinstance(each[0], yaml.ScalarNode)):
                # Helm charts often repeat a label with its value, and then nothing is lost.
                said = value.value if isinstance(value, yaml.ScalarNode) else value
                if seen.setdefault(key.value, said) != said:
                    problem = f"the key {quoted(key.value)} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            return node

    # To Kubernetes a date is text, and so is a bare "=".
    for tag in ("timestamp", "value"):
        Loader.add_constructor(f"tag:yaml.org,2002:{tag}", lambda _, node: node.value)

    try:
        documents = list(yaml.load_all(text, Loader))
    except (yaml.YAMLError, ValueError) as error:
        problem = " ".join(str(getattr(error, "problem", None) or error).split())
        mark = getattr(error, "problem_mark", None)
        place = f"{source}, line {mark.line + 1}" if mark else source
        hint = next((advice for sign, advice in _YAML_ADVICE if re.search(sign, text)), "")
        raise PolicyError(f"{place}: this is not valid YAML: {printable(problem)}{hint}") from None
    _refuse_runaway_aliases(documents, source)
    return documents


def read_manifests(path: str) -> list[Manifest]:
    source, text = file_label(path), read_text(path, "manifest", MAX_JSON_BYTES, PolicyError)
    try:
        is_json = re.match(r'\s*(?:\[|\{\s*")', text)
        documents = list(_json_documents(text)) if is_json else _yaml_documents(text, source)
    except RecursionError:
        raise PolicyError(f"{source} is nested deeper than a manifest is") from None
    except PolicyError:
        raise
    except ValueError as error:
        raise PolicyError(f"{source} is not valid JSON: {printable(str(error))}") from None
    return [
        manifest
        for number, document in enumerate(documents, 1)
        if document is not None
        for manifest in manifests_in(Field(document, f"{source}, document {number}"), source)
    ]
