"""`only`, wildcards and the port sets, as policies. Nothing is sent."""

import tomllib

import pytest
from lab import FAR4

import rawprobe
from rawprobe._cli.main import main
from rawprobe._isolation.dry_run import DryRun
from rawprobe._policy.build import build_policy
from rawprobe._policy.port_sets import COMMON_PORTS


def tcp(host, *ports):
    return {(host, "tcp", port) for port in ports}


@pytest.mark.parametrize("text", ['only = ["a.example:443"]', "only = []"])
def test_only_needs_something_that_stands_for_everything_else(text, write_policy, capsys):
    assert main(["check", write_policy(text)]) == 2
    assert "--profile internet" in capsys.readouterr().err


def test_an_empty_only_permits_nothing(planned, write_policy):
    assert planned(write_policy("only = []"), "--deny", f"{FAR4}:80") == tcp(FAR4, 80)


def test_what_it_lists_is_taken_out_of_the_deny_rules(planned):
    denied = planned("--deny", "198.18.0.0/31:80,443", "--only", "198.18.0.0:443,198.18.0.1")
    assert denied == tcp("198.18.0.0", 80)


@pytest.mark.parametrize("flag", ["--only", "--allow"])
def test_a_narrower_deny_wins(flag, planned):
    assert planned("--deny", f"{FAR4}:80", flag, "198.18.0.0/24:80") == tcp(FAR4, 80)


def test_a_denied_name_wins_over_a_listed_wildcard(planned):
    assert planned("--deny", "a.b.example:443", "--only", "*.example") == tcp("a.b.example", 443)


def test_what_an_allow_rule_excepts_stays_denied(planned, write_policy):
    policy = '[[allow]]\ntargets = "198.18.0.8/31:80"\nexcept = "198.18.0.9"\n'
    denied = planned(write_policy(policy), "--deny", "198.18.0.8/30:80")
    assert {host for host, *_ in denied} == {"198.18.0.9", "198.18.0.10", "198.18.0.11"}


def test_a_wildcard_is_every_name_below_and_not_the_domain(planned, write_policy):
    names = ["x.example", "a.x.example", "a.b.X.example.", "ax.example"]
    policy = f'except = "*.x.example:80"\n[[deny]]\ntargets = {names}\ntcp = [80, 81]'
    at_80 = {host for host, _, port in planned(write_policy(policy)) if port == 80}
    assert at_80 == {"x.example", "ax.example"}


def test_the_exact_entries_are_the_controls(planned):
    only = "a.example:22,443 b.example *.c.example 198.18.1.0/24 d.example:53/udp"
    controls = planned("--deny", FAR4, "--only", only, kind="only")
    near_misses = tcp("a.example", 80, 8080)
    assert controls - near_misses == tcp("a.example", 443) | tcp("b.example", 80, 443)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"deny": "*.a.example"}, "Wildcards are for `only` and `except`"),
        ({"allow": "*.a.example:443"}, "Wildcards are for `only` and `except`"),
        ({"only": "*"}, "is every host"),
        ({"only": "a*.example"}, "a whole first label"),
        ({"only": "*.*.example"}, "cannot be probed"),
        ({"only": "*.198.18.0.9"}, "needs a domain"),
        ({"only": "unix:/run/a.sock"}, "in a deny or allow rule"),
        ({"deny": "unix:"}, "needs a path"),
        ({"rate": 0}, "rate must be a positive number"),
        ({"labels": {"a": 1}}, "labels must map names to text"),
        ({"not_in": 10**5000}, "a huge number is not a network namespace ID"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(rawprobe.RawprobeError, match=message):
        rawprobe.check(**{"deny": FAR4, **arguments})


def test_port_sets(write_policy, schema):
    policy = f'rate = 20\nonly = []\n[[deny]]\ntargets = "{FAR4}"\ntcp = ["common", 7]\nudp = "all"'
    schema("policy").validate(tomllib.loads(policy))
    (entry,) = build_policy(write_policy(policy)).rules[0].entries
    assert (set(entry.methods.tcp), entry.methods.udp.size) == ({7, *COMMON_PORTS["tcp"]}, 65535)
    (entry,) = build_policy(deny=f"{FAR4}:7,common/udp").rules[0].entries
    assert set(entry.methods.udp) == {7, *COMMON_PORTS["udp"]}


def test_a_host_named_unix_still_takes_ports(planned):
    assert planned("--deny", "unix:80") == tcp("unix", 80)


def test_many_port_exceptions_leave_one_block_for_each_set_of_ports(write_policy):
    excepted = [f"198.18.{n // 250}.{n % 250}:80" for n in range(2000)]
    text = f'except = {excepted}\n[[deny]]\ntargets = "198.18.0.0/21:80,81"\nsample = "all"'
    (scope,) = DryRun(build_policy(write_policy(text))).scopes.values()
    assert [(b.values.size, list(b.methods.tcp)) for b in scope.blocks] == [
        (48, [80, 81]),
        (2000, [81]),
    ]
