import json
from importlib.resources import files
from types import SimpleNamespace

import jsonschema
import pytest

from rawprobe._cli.main import main

_SCHEMA = json.loads(files("rawprobe").joinpath("schemas/merged-report.schema.json").read_text())
_EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}


@pytest.fixture
def run(capsys):
    def report(*arguments):
        status = main(["report", *map(str, arguments)])
        out, err = capsys.readouterr()
        assert "internal error" not in err, err
        return SimpleNamespace(status=status, out=out, err=err)

    return report


@pytest.fixture
def merge(run):
    """The JSON, held to its schema and to the exit code."""
    jsonschema.Draft202012Validator.check_schema(_SCHEMA)

    def merged(*arguments):
        done = run("--format=json", *arguments)
        document = json.loads(done.out)
        jsonschema.Draft202012Validator(_SCHEMA).validate(document)
        assert done.status == _EXIT_CODES[document["verdict"]]
        return document

    return merged
