"""Reads Kubernetes objects from files and folders of JSON or YAML."""

import os
import re
from collections.abc import Iterator, Sequence

from ...._errors import PolicyError
from ...._text import MEBIBYTE, file_label
from ...values import Field
from ..source import Source
from .objects import Manifest, manifests_in

MAX_JSON_BYTES = 64 * MEBIBYTE
# PyYAML takes some seconds for each MiB.
MAX_YAML_BYTES = 2 * MEBIBYTE
_MAX_YAML_VALUES = 1_000_000
_MAX_FILES = 2000


def _refuse_runaway_aliases(documents: list[object], source: Source) -> None:
    waiting, count = list(documents), 0
    while waiting:
        if isinstance(value := waiting.pop(), dict | list):
            waiting += value.values() if isinstance(value, dict) else value
            if (count := count + len(value)) > _MAX_YAML_VALUES:
                raise source.refusal(f"its aliases make over {_MAX_YAML_VALUES:,} values")


def _documents(source: Source) -> list[object]:
    if re.match(r'\s*(?:\[|\{\s*")', text := source.content):
        return list(source.json_documents())
    as_json = "or give it as JSON (kubectl get ... -o json)"
    if len(text) > MAX_YAML_BYTES:
        limit = f"{MAX_YAML_BYTES // MEBIBYTE} MiB"
        raise source.error(f"is over the limit of {limit} for YAML; split it, {as_json}")
    documents = source.yaml_documents(text, f", {as_json}")
    _refuse_runaway_aliases(documents, source)
    return documents


def _files_in(folder: str) -> Iterator[str]:
    """At any depth, but not in hidden folders. One that cannot be listed may hold a deny."""

    def refuse(error: OSError) -> None:
        raise PolicyError(f"cannot read {file_label(error.filename)}: {error.strerror}")

    count = 0
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        names = [name for name in names if re.fullmatch(r"(?i)[^.].*\.(?:ya?ml|json)", name)]
        if (count := count + len(names) + 1) > _MAX_FILES:
            raise PolicyError(f"{file_label(folder)} has over {_MAX_FILES:,} manifests and folders")
        yield from (os.path.join(parent, name) for name in sorted(names))


def read_manifests(paths: Sequence[str]) -> tuple[list[Manifest], list[str]]:
    """Also returns the files in folders that are something else, such as a chart's values."""
    manifests, others = list[Manifest](), list[str]()
    for path in paths:
        is_folder = os.path.isdir(path)
        for file in _files_in(path) if is_folder else [path]:
            source = Source(file, limit=MAX_JSON_BYTES)
            for number, document in enumerate(_documents(source), 1):
                items = document if isinstance(document, list) else [document]
                has_kinds = all(isinstance(item, dict) and "kind" in item for item in items)
                if is_folder and not has_kinds and document is not None:
                    others.append(source.owner)
                elif document is not None:
                    field = Field(
                        document, f"{source.owner}, document {number}", "", source.content
                    )
                    manifests += manifests_in(field, source.owner)
    return manifests, list(dict.fromkeys(others))
