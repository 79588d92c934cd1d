import pytest
from kubernetes.manifests import as_list

from rawprobe._policy.dialects import read_allow_list


@pytest.fixture
def imported(tmp_path):
    """What the dialect makes of some objects, or of a file's text or bytes."""

    def read(*objects, pod=None):
        content = as_list(objects) if isinstance(objects[0], dict) else objects[0]
        path = tmp_path / "policies"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_allow_list(f"kubernetes:{path}" + (f"#{pod}" if pod else ""))

    return read
