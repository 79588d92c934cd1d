"""Measures branch coverage of the C and the Python, and fails if a key part is not above 90%.

It works on a copy of the tree, whose extensions are built for gcov. Other arguments go to pytest.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from fnmatch import fnmatch
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent.parent
FLOOR = 90
HELD = {
    "engine": ["csrc/engine/*.c"],
    "parser": ["csrc/wire/*.c", "rawprobe/_packet/*.py", "rawprobe/_decode/*.py"],
    "verdict": [
        f"rawprobe/_isolation/{part}/*.py" for part in ("transports", "experiments", "judge")
    ],
}
SHOWN = {"all C": ["csrc/*.c"], "all Python": ["rawprobe/*.py"]}
# These build programs of their own or end without saving counts.
LEFT_OUT = ["benchmarks", "faults", "fuzz", "project", "wheel"]
DESELECTED = [
    # In its read-only sandboxes, counts cannot be saved.
    "sandboxes/test_confinement.py::test_bubblewrap",
    # These measure a whole process's system calls or memory, to which counting adds.
    "engine/test_load.py::test_a_full_rate_sweep_loses_nothing",
    "engine/test_results.py::test_memory_grows",
]
SETTINGS = """
[run]
branch = true
parallel = true
source = {tree}/rawprobe
data_file = {work}/python/data
disable_warnings = no-data-collected, module-not-imported, couldnt-parse
"""


def prepare(work, tree):
    shutil.rmtree(work, ignore_errors=True)
    built = shutil.ignore_patterns(".*venv*", ".git", "build", "dist", "*.so", "__pycache__")
    shutil.copytree(ROOT, tree, ignore=built)
    (work / "c").mkdir()
    (work / "python").mkdir()
    (work / "settings").write_text(SETTINGS.format(work=work, tree=tree))
    # Branches must be numbered as in the C tests, so this has the last word on optimising.
    # The seed lets extensions that share a source share its counts. Cython's C is not measured.
    compiler = work / "cc"
    compiler.write_text(
        '#!/bin/sh\ncase "$*" in *"-c build/"*) exec gcc "$@" -O0 ;; esac\n'
        'exec gcc "$@" -O0 --coverage -frandom-seed=0\n'
    )
    compiler.chmod(0o755)
    env = os.environ | {"CC": str(compiler), "LDSHARED": f"{compiler} -shared"}
    subprocess.run(
        [sys.executable, "setup.py", "-q", "build_ext", "-i"], cwd=tree, env=env, check=True
    )


def run_tests(work, tree, arguments):
    env = os.environ | {
        "PYTHONPATH": str(tree),
        "COVERAGE_PROCESS_START": str(work / "settings"),
        "RAWPROBE_C_COVERAGE": str(work / "c"),
    }
    ignored = [f"--ignore=tests/{name}" for name in LEFT_OUT]
    ignored += [f"--deselect=tests/{name}" for name in DESELECTED]
    command = [sys.executable, "-m", "pytest", "-q", "--tb=no", *ignored, *arguments]
    return subprocess.call(command, cwd=tree, env=env)


def c_branches(work, tree):
    """For each file, whether each branch was taken, by any program."""
    taken = defaultdict(dict)
    counts = [*(work / "c").rglob("*.gcda"), *(tree / "build").rglob("*.gcda")]
    command = ["gcov", "--branch-probabilities", "--json-format", "--stdout", *counts]
    for document in subprocess.check_output(command, cwd=tree, text=True).splitlines():
        for file in json.loads(document)["files"]:
            branches = taken[os.path.relpath(tree / file["file"], tree)]
            for line in file["lines"]:
                for number, branch in enumerate(line["branches"]):
                    key = line["line_number"], number
                    branches[key] = branches.get(key) or branch["count"] > 0
    return taken


def python_branches(work, tree):
    command, settings = [sys.executable, "-m", "coverage"], f"--rcfile={work / 'settings'}"
    subprocess.run([*command, "combine", "-q", "--append", settings], cwd=tree, check=False)
    report = subprocess.check_output([*command, "json", "-q", "-o", "-", settings], cwd=tree)
    return {
        name: dict.fromkeys(map(tuple, file["executed_branches"]), True)
        | dict.fromkeys(map(tuple, file["missing_branches"]), False)
        for name, file in json.loads(report)["files"].items()
    }


def summarise(files):
    """True if every part that is held to the floor is above it."""
    passed = True
    for part, patterns in (HELD | SHOWN).items():
        matches = [[name for name in files if fnmatch(name, pattern)] for pattern in patterns]
        names = sorted({name for found in matches for name in found})
        branches = [was_taken for name in names for was_taken in files[name].values()]
        percent = 100 * sum(branches) / max(1, len(branches))
        print(f"{part:11}{percent:5.1f}%  {sum(branches)} of {len(branches)} branches")
        if part not in HELD:
            continue
        passed &= percent > FLOOR and all(matches)
        for pattern, found in zip(patterns, matches, strict=True):
            if not found:
                print(f"    {pattern}: never run")
        for name in names:
            if lines := sorted({line for (line, _), taken in files[name].items() if not taken}):
                print(f"    {name}: {' '.join(map(str, lines))}")
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--directory", type=Path, default=ROOT / "build/coverage")
    parser.add_argument(
        "--append", action="store_true", help="add to the last counts, with today's tests"
    )
    arguments, for_pytest = parser.parse_known_args()
    work = arguments.directory.resolve() / "rawprobe-coverage"
    tree = work / "tree"
    if arguments.append:
        shutil.copytree(ROOT / "tests", tree / "tests", dirs_exist_ok=True)
    else:
        prepare(work, tree)
    if run_tests(work, tree, for_pytest):
        print("Some tests failed. Counting slows them, and `make test` is their judge.")
    passed = summarise(c_branches(work, tree) | python_branches(work, tree))
    print(f"Each of {', '.join(HELD)} is above {FLOOR}%." if passed else f"Not above {FLOOR}%.")
    return not passed


if __name__ == "__main__":
    sys.exit(main())
