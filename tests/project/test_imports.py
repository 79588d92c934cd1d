"""Imports run one way, and the wheel needs nothing beyond the standard library."""

import ast
import graphlib
import re
import sys
from importlib.util import resolve_name

import pytest
from project.pages import ROOT

LAYERS = [
    *("_cli", "_fleet", "_verify", "_isolation", "_report", "_evidence", "_policy"),
    *("_trace", "_monitor", "_probing", "_results", "_targets", "_net"),
]
EXTRAS = {"rich", "dpkt", "pytest", "yaml"}


def imports_in(source, package):
    """Every dotted name imported anywhere in it, inside functions and for type checking too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def imports():
    """By part: each package, module or extension directly under rawprobe/."""
    found = {}
    for path in ROOT.glob("rawprobe/**/*.py"):
        parts = path.relative_to(ROOT).with_suffix("").parts
        names = imports_in(path.read_text(), ".".join(parts[:-1]))
        found.setdefault(parts[1], set()).update(names)
    for path in ROOT.glob("csrc/bindings/*.pyx"):
        source = re.sub(
            r'include "(.*)"',
            lambda m: (ROOT / "csrc/bindings" / m[1]).read_text(),
            path.read_text(),
        )
        lines = re.findall(r"(?m)^ *((?:from \S+ )?import (?:\([^)]*\)|.*))", source)
        found[path.stem] = set(imports_in("\n".join(lines), "rawprobe"))
    return found


def circle_in(imports):
    """The layers' order counts as imports, so that an import against it closes a circle."""
    sorter = graphlib.TopologicalSorter(dict(zip(LAYERS, ([x] for x in LAYERS[1:]), strict=False)))
    for part, names in imports.items():
        for name in names - {"rawprobe.__version__"}:
            package, inner, *_ = f"{name}.__init__".split(".")
            if package == "rawprobe" and inner != part:
                sorter.add(part, inner if inner in imports else "__init__")
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        return " -> ".join(reversed(error.args[1]))
    return None


def test_imports_run_one_way(imports):
    assert set(LAYERS) <= set(imports)
    assert circle_in(imports) is None


@pytest.mark.parametrize(
    ("part", "source"),
    [
        ("_probing", "from .._policy.rules import Policy"),
        ("_isolation", "def later():\n    from .. import _verify"),
        ("_report", "import rawprobe._cli.main"),
        ("_probing", "from .. import check"),
        ("_errors", "from rawprobe._probing import outcome"),
    ],
)
def test_an_import_the_other_way_is_caught(imports, part, source):
    added = set(imports_in(source, f"rawprobe.{part}"))
    assert part in circle_in(imports | {part: imports[part] | added})


def test_no_two_modules_import_each_other():
    """By way of any others, in functions too. Imports for type checkers alone do not run."""
    graph = {}
    for path in ROOT.glob("rawprobe/_*/**/*.py"):
        parts = path.relative_to(ROOT).with_suffix("").parts
        source = re.sub(r"(?m)^if TYPE_CHECKING:\n(    .*\n|\n)+", "if 0: pass\n", path.read_text())
        names = set(imports_in(source, ".".join(parts[:-1])))
        graph[".".join(parts)] = names | {name.rpartition(".")[0] for name in names}
    assert "rawprobe._isolation.checker" in graph["rawprobe._isolation.api"]
    graphlib.TopologicalSorter(graph).prepare()


def test_only_the_standard_library_and_the_extras_are_imported(imports):
    packages = {name.partition(".")[0] for names in imports.values() for name in names}
    assert packages - sys.stdlib_module_names - EXTRAS - {"_typeshed"} == {"rawprobe"}
