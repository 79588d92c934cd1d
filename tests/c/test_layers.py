"""No C file includes or calls one that leads back to it, and no folder does."""

import graphlib
import re
from pathlib import PurePath

import pytest
from c.toolchain import SOURCES

COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
DEFINITION = re.compile(r"^(?!static)\w[^;{}()\n]*\b(rp_\w+)\([^;{}]*\) \{", re.MULTILINE)


def sources_of(platform):
    other = {"linux": "darwin", "darwin": "linux"}[platform]
    paths = (path for path in SOURCES.rglob("*.[ch]") if other not in path.parts)
    return {path.relative_to(SOURCES): COMMENT.sub("", path.read_text()) for path in paths}


def uses(sources):
    """For each file, those that it includes, and those that define what its functions name."""
    homes = {name: path for path, text in sources.items() for name in DEFINITION.findall(text)}
    graph = {}
    for path, text in sources.items():
        bodies = "\n".join(re.findall(r"^ .*|\{.*", text, re.MULTILINE))
        called = {homes[name] for name in re.findall(r"\w+", bodies) if name in homes}
        included = {PurePath(name) for name in re.findall(r'#include "(.+)"', text)}
        graph[path] = (called | included) - {path}
    return graph


def folder_of(path):
    """A platform's folder fills in what the shared files beside it declare, so they are one."""
    return "platform" if path.parts[0] == "platform" else str(path.parent)


def circle_in(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return [str(node) for node in reversed(error.args[1])]
    return None


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_files_form_no_circle(platform):
    assert circle_in(uses(sources_of(platform))) is None


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_folders_form_no_circle(platform):
    folders = {}
    for path, used in uses(sources_of(platform)).items():
        folders.setdefault(folder_of(path), set()).update(map(folder_of, used))
    assert circle_in({folder: used - {folder} for folder, used in folders.items()}) is None


def test_a_call_back_up_is_found():
    sources = sources_of("linux")
    sources[PurePath("engine/queue/tickets.c")] += "void f(void) {\n    rp_withdraw(0, 0);\n}\n"
    assert {"engine/queue/queue.c", "engine/queue/tickets.c"} <= {*circle_in(uses(sources))}
