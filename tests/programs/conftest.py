import pytest
from sandboxes.scene import Scene


@pytest.fixture
def scene(request, lab, tmp_path):
    return Scene(lab, tmp_path, **getattr(request, "param", {}))
