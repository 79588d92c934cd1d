"""Finds report files. Each gives a `Sandbox`, whether or not it can be read."""

import hashlib
import json
import os
from collections.abc import Collection, Hashable, Iterator, Sequence

from .reader import Reader
from .sandboxes import Sandbox, Status


def is_report_name(name: str) -> bool:
    return name.lower().endswith(".json") and not name.startswith(".")


def _below(top: str, left_out: Collection[str]) -> Iterator[tuple[str, str | None]]:
    """Each report file below a folder, or a path with what is wrong with it."""
    errors: list[OSError] = []
    visited = {*left_out, os.path.realpath(top)}
    for folder, folders, names in os.walk(top, onerror=errors.append, followlinks=True):
        listed, folders[:] = sorted(name for name in folders if not name.startswith(".")), []
        for name in listed:
            if (real := os.path.realpath(os.path.join(folder, name))) not in visited:
                visited.add(real)
                folders.append(name)
        real_folder = os.path.realpath(folder)
        for name in sorted(filter(is_report_name, names)):
            if os.path.join(real_folder, name) in left_out:
                continue
            path = os.path.join(folder, name)
            # A pipe may never be written to.
            is_special = not os.path.isfile(path) and os.path.exists(path)
            yield path, "This is not a regular file." if is_special else None
    yield from ((error.filename, f"Cannot list the folder: {error.strerror}.") for error in errors)


def _identity(path: str) -> Hashable:
    """The same for two names of one file."""
    folder, name = os.path.split(path)
    try:
        found = os.stat(folder or os.curdir)
    except OSError:
        return path
    return found.st_dev, found.st_ino, name


def _digest(sandbox: Sandbox) -> bytes:
    said = sandbox.whole_report() or [os.path.basename(sandbox.short_file), sandbox.problem]
    return hashlib.sha256(json.dumps(said).encode()).digest()


def _without_copies(sandboxes: list[Sandbox]) -> list[Sandbox]:
    """A merged report is often kept beside the reports that it was made from."""
    if len({bool(each.merged_file) for each in sandboxes}) == 1:
        return sandboxes
    originals = {_digest(each) for each in sandboxes if not each.merged_file}
    return [each for each in sandboxes if not (each.merged_file and _digest(each) in originals)]


def _tell_merged_files_apart(sandboxes: Sequence[Sandbox]) -> None:
    """Two clusters may have the same workloads, so each merged report counts as a folder."""
    if len({each.merged_file for each in sandboxes} - {""}) > 1:
        for each in (each for each in sandboxes if each.merged_file):
            path = os.path.join(each.merged_file, each.short_file)
            each.name, each.short_file = path if each.name == each.short_file else each.name, path


def read_sandboxes(paths: Sequence[str], left_out: Sequence[str] = ()) -> list[Sandbox]:
    """From files and folders. The search of a folder passes over what is `left_out`."""
    reader, sandboxes, seen = Reader(), list[Sandbox](), set[Hashable]()
    folders = [path if os.path.isdir(path) else os.path.dirname(path) for path in paths]
    root = os.path.commonpath([os.path.abspath(folder) for folder in folders] or [os.sep])
    skipped = set(map(os.path.realpath, left_out))
    for path in paths:
        found = list(_below(path, skipped)) if os.path.isdir(path) else [(path, None)]
        for file, problem in found or [(path, "The folder holds no report (*.json).")]:
            if (identity := _identity(file)) in seen:
                continue
            seen.add(identity)
            short_file = os.path.abspath(file)[len(root) :].lstrip(os.sep) or file
            if problem:
                status: Status = "unreadable" if found else "missing"
                sandboxes.append(Sandbox(short_file, file, short_file, status, problem=problem))
            else:
                sandboxes += reader.read(file, "standard input" if file == "-" else short_file)
    _tell_merged_files_apart(sandboxes)
    return _without_copies(sandboxes)
