import json
from importlib.resources import files

import jsonschema
import pytest

from rawprobe._cli.main import main


@pytest.fixture
def write_policy(tmp_path):
    def write(content, name="policy.toml"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write


@pytest.fixture
def dry_run(capsys):
    """The JSON listing of `check --dry-run`, which sends nothing."""

    def run(*arguments):
        status = main(["check", "--dry-run", "--format", "json", *arguments])
        output = capsys.readouterr()
        assert status == 0, output.err
        return json.loads(output.out)

    return run


@pytest.fixture
def planned(dry_run):
    def probes(*arguments, kind="deny"):
        rules = [rule for rule in dry_run(*arguments)["rules"] if rule["kind"] == kind]
        rules = [rule for rule in rules if rule["name"] != "other ways out"]
        return {tuple(probe.values()) for rule in rules for probe in rule["probes"]}

    return probes


@pytest.fixture
def schema():
    def load(name):
        document = json.loads(files("rawprobe").joinpath(f"schemas/{name}.schema.json").read_text())
        jsonschema.Draft202012Validator.check_schema(document)
        return jsonschema.Draft202012Validator(document)

    return load
