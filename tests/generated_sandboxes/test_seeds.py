"""A few generated sandboxes. `make sandboxes` runs hundreds."""

import pytest
from generated_sandboxes import trial


@pytest.mark.parametrize("seed", range(16))
def test_the_verdict_agrees_with_the_oracle(seed):
    result = trial.run(seed)
    assert result.is_right, result
