"""A short, seeded run of each libFuzzer target. `make fuzz` does long ones."""

import pytest
from fuzz.targets import HERE, TARGETS, fuzz

RUNS = {
    "parse": 10_000,
    "match": 10_000,
    "control": 100_000,
    "unwrap": 100_000,
    "darwin": 100_000,
    "tally": 30_000,
    "link": 30_000,
}


def test_every_target_is_run():
    assert {path.stem for path in HERE.glob("*_fuzz.c")} == {f"{name}_fuzz" for name in RUNS}


@pytest.mark.parametrize("name", TARGETS)
def test_a_short_run_finds_nothing(name, tmp_path):
    outcome = fuzz(name, tmp_path, "-seed=1", f"-runs={RUNS[name]}")
    assert outcome.finding is None, outcome.finding
    assert outcome.executions == RUNS[name]
