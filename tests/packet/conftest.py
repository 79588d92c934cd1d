import pytest

from rawprobe._cli.main import main


@pytest.fixture
def decode(capsys):
    """Runs `rawprobe decode`, and returns its status, output and errors."""

    def decode(*words):
        status = main(["decode", *map(str, words)])
        return status, *capsys.readouterr()

    return decode
