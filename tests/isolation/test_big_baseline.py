"""A baseline that is not one says so, however large it is."""

import pytest
from input.test_limits import CHECK, refusal


@pytest.mark.parametrize("junk", [b"x", b"[0],"])
def test_90_mb_of_junk_under_a_memory_cap(junk, tmp_path):
    path = tmp_path / "baseline.json"
    path.write_bytes(b"[" + junk * (90_000_000 // len(junk)))
    message = refusal(*CHECK, "--baseline", path)
    path.unlink()
    assert "baseline" in message
    assert "probe;" not in message
