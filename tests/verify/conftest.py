import pytest
from verify.rig import Rig


@pytest.fixture
def rig(lab, tmp_path):
    return Rig(lab, tmp_path)
