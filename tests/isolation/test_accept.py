"""How `accept` and the claim get into a policy. Their effect on a verdict is tested elsewhere."""

import pytest
from lab import FAR4

import rawprobe
from rawprobe._cli.main import main
from rawprobe._fleet.policy import FleetPolicy
from rawprobe._isolation.options import checked_check_options
from rawprobe._policy.build import build_policy
from rawprobe._policy.dialects.kubernetes.selectors import Pod
from rawprobe._policy.rules import ACCEPT_KINDS


def test_the_file_and_the_option_add_up(write_policy):
    path = write_policy('accept = ["ports", "lookups"]')
    policy = build_policy(path, deny=FAR4, accept=["capabilities, lookups"])
    assert policy.accept == ("lookups", "capabilities", "ports")
    assert build_policy(deny=FAR4).accept == ()


@pytest.mark.parametrize("kind", ACCEPT_KINDS)
def test_the_schema_and_the_reader_know_each_kind(kind, write_policy, schema):
    assert build_policy(write_policy(f'accept = "{kind}"'), deny=FAR4).accept == (kind,)
    assert schema("policy").is_valid({"accept": [kind], "include": "host"})
    assert not schema("policy").is_valid({"accept": [f"{kind}x"], "include": "host"})


def test_an_unknown_kind_is_an_error_everywhere(write_policy, capsys):
    message = "no kind of way out 'lookup'; did you mean 'lookups'"
    with pytest.raises(rawprobe.PolicyError, match=message):
        rawprobe.check(deny=FAR4, accept="lookup")
    with pytest.raises(rawprobe.PolicyError, match=f"line 2: accept: there is {message}"):
        rawprobe.check(write_policy('\naccept = ["lookup"]'), deny=FAR4)
    assert main(["check", "--deny", FAR4, "--accept", "all"]) == 2
    assert "choose from lookups, address-family" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "is_claimed"),
    [
        ({}, False),
        ({"allow": "pkg.example:443"}, False),
        ({"profiles": ["internet", "host"]}, False),
        ({"only": []}, True),
        ({"only": "pkg.example"}, True),
        ({"profiles": "sandbox"}, True),
        ({"profiles": "host,airgap"}, True),
    ],
)
def test_what_claims_the_whole_sandbox(options, is_claimed):
    assert build_policy(deny=FAR4, **options).claims_sandbox is is_claimed


def test_files_claim_it_too(write_policy):
    assert build_policy(write_policy('include = "airgap"')).claims_sandbox
    assert build_policy(write_policy("only = []"), deny=FAR4).claims_sandbox
    listed = f"list:{write_policy('pkg.example')}"
    assert build_policy(deny=FAR4, allow_lists=listed).claims_sandbox


def test_it_reaches_a_fleets_pod(write_policy):
    options = checked_check_options({"deny": [FAR4], "accept": ["lookups"]})
    fleet = FleetPolicy(write_policy('accept = "ports"'), options, from_cluster=False)
    (text,) = fleet.for_pod(Pod("default", {}), None).files.values()
    assert build_policy(write_policy(text)).accept == ("lookups", "ports")
