import pytest
from private.machine import Machine


@pytest.fixture
def machine(lab, tmp_path):
    return Machine(lab, tmp_path)


@pytest.fixture
def offline(machine):
    """A machine from which no packet may leave."""
    yield machine
    assert machine.packets_that_left() == 0
