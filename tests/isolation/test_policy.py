"""Reading policies and SPECs, seen through dry runs."""

import tomllib

import pytest
from lab import FAR4, FAR6

import rawprobe
from rawprobe._policy import policy_file, profiles
from rawprobe._policy.port_sets import COMMON_PORTS

CLEAN = '[[deny]]\nname = "web"\ntargets = ["198.18.0.9"]\ntcp = [80, 443]\n'
WEB = {(FAR4, "tcp", 80), (FAR4, "tcp", 443)}
DEFAULTS = [("icmp", None), ("tcp", 22), ("tcp", 53), ("tcp", 80), ("tcp", 443), ("udp", 53)]
WIDE = [("icmp", None), *(("udp", port) for port in (53, 123, 443))]
WIDE += [("tcp", port) for port in COMMON_PORTS["tcp"]]
RULE = '[[deny]]\ntargets = ["198.18.0.9"]\n'


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace('["198.18.0.9"]', '" 198.18.0.9\u00a0"'),
        CLEAN.replace("[80, 443]", '"80, 443"'),
        CLEAN.replace("[80, 443]", '["80", 443]'),
        CLEAN.replace("[[deny]]", "[deny]"),
        CLEAN.replace("198.18.0.9", "::ffff:198.18.0.9"),
        '[[deny]]\ntargets = "198.18.0.9:80, 443"',
        '[[deny]]\ntargets = "198.18.0.9:80"\ntcp = 443',
    ],
)
def test_other_spellings_give_the_same_probes(content, write_policy, planned):
    assert planned(write_policy(content)) == WEB


@pytest.mark.parametrize(
    ("spec", "probes"),
    [
        (FAR4, {(FAR4, *method) for method in WIDE}),
        ("[2001:DB8:F::9]", {(FAR6, *method) for method in WIDE}),
        (f"{FAR4}:80,443", WEB),
        (f"{FAR4}:80-81/udp", {(FAR4, "udp", 80), (FAR4, "udp", 81)}),
        (f"{FAR4}:80,{FAR4}:443/tcp", WEB),
        (f"[{FAR6}]:53/udp", {(FAR6, "udp", 53)}),
        ("198.18.0.8/31:7", {("198.18.0.8", "tcp", 7), (FAR4, "tcp", 7)}),
        ("[2001:db8:f::8/127]:7", {("2001:db8:f::8", "tcp", 7), (FAR6, "tcp", 7)}),
        ("2001:db8:f::8/127:7", {("2001:db8:f::8", "tcp", 7), (FAR6, "tcp", 7)}),
        ("Bücher.example:7", {("xn--bcher-kva.example", "tcp", 7)}),
    ],
)
def test_specs(spec, probes, planned):
    assert planned("--deny", spec) == probes


BAD_POLICIES = [
    ("", "is empty"),
    ("timeout = 1", "is empty"),
    ("[[deny]\n", "not valid TOML"),
    ("timout = 1\n" + RULE, "line 1: unknown key 'timout'; did you mean 'timeout'?"),
    (RULE + "\n[[deny]]\ntarget = 1", "deny rule 2, line 5: unknown key 'target'"),
    (RULE + "timeout = 1", "line 3: unknown key 'timeout'; it belongs above the first rule"),
    ("[[deny]]\nname = 'x'", "deny rule 1, line 1: nothing to probe"),
    (RULE + "tcp = []", "nothing to probe"),
    (RULE + "icmp = false", "nothing to probe"),
    ("[[deny]]\nresolve = 'a.example'\ntcp = 80", "nothing to probe"),
    (RULE + "icmp = 'false'", "line 3: icmp must be true or false"),
    (RULE + "tcp = [70000]", "line 3: tcp: port 70000 is out of range"),
    (RULE + "udp = [true]", "True is not a port"),
    (RULE + "sample = 0", "sample must be"),
    (RULE + "reset = 'yes'", "reset can only be"),
    (RULE + "name = 5", "name must be some text"),
    ("timeout = -1\n" + RULE, "line 1: timeout must be above 0"),
    ("timeout = nan\n" + RULE, "not nan"),
    ("schema = 2\n" + RULE, "upgrade rawprobe"),
    ("include = ['privat']", "did you mean 'private'?"),
    ("deny = ['198.18.0.9']", "write each rule as a [[deny]] table"),
    ('[[deny]]\ntargets = [\n"198.18.0.9",\n"010.0.0.1"]', "line 4: targets: '010.0.0.1'"),
    ("[[deny]]\ntargets = 2130706433", "takes text in quotes"),
    ("[[deny]]\ntargets = 'https://u:secret@a.example/x'", "write 'a.example:443'"),
    ("[[deny]]\ntargets = 'http://u:secret,x@b.example'", "write 'b.example:80'"),
    ("[[deny]]\ntargets = '198.18.0.9/udp'", "needs a port"),
    ("[[deny]]\ntargets = '198.18.0.9:80/sctp'", "/tcp or /udp"),
    ("[[deny]]\nresolve = '198.18.0.9'", "is an address"),
    ("decoys = '203.0.113.0/24'\n" + RULE, "is not one address"),
    ("proxies = 'ftp://u:secret@192.0.2.1'\n" + RULE, "its scheme is not"),
    ("proxies = 'http://u:secret'\n" + RULE, "is not a URL"),
    ("except = '198.18.0.0/24'\n" + RULE, "nothing is left to probe without 198.18.0.0/24"),
    ("[[deny]]\ntargets = '2001:db8::/64'\nsample = 'all'", "limit of 16,777,216 probes"),
    ("#" * (1 << 20) + "\n" + RULE, "over the limit of 1 MiB"),
]


@pytest.mark.parametrize(("content", "message"), BAD_POLICIES, ids=[m for _, m in BAD_POLICIES])
def test_a_bad_policy_is_refused_by_place_and_cause(content, message, write_policy):
    with pytest.raises(rawprobe.PolicyError) as caught:
        rawprobe.check(write_policy(content))
    assert message in str(caught.value)
    assert "policy.toml" in str(caught.value)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["missing.toml"],
        ["--deny", FAR4, "--deny", "1.2.3"],
        ["--deny", f"{FAR4}:70000"],
        ["--deny", FAR4, "--profile", "nope"],
        ["--deny", FAR4, "--timeout", "nan"],
        ["--deny", FAR4, "--wait", "-1"],
        ["--deny", FAR4, "--not-in", "host"],
        ["--deny", FAR4, "--baseline", "missing.json"],
        ["--deny", FAR4, "-o", "/missing/report.json"],
        ["--deny", FAR4, "--", "no-such-program"],
    ],
    ids=" ".join,
)
def test_bad_input_gets_one_line_and_sends_nothing(arguments, net):
    net.sandbox.count("sent", "meta l4proto { icmp, tcp, udp }", hook="output")
    done = net.sandbox.rawprobe("check", *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert net.sandbox.counters() == {"sent": 0}


@pytest.mark.parametrize("argument", ["deny", "allow", "not_in"])
def test_a_missing_value_in_a_list_is_refused(argument):
    with pytest.raises(rawprobe.RawprobeError, match="None"):
        rawprobe.check(**{"deny": FAR4, argument: [None]})


def test_checking_nothing_lists_the_profiles():
    with pytest.raises(rawprobe.PolicyError, match=", ".join(profiles.NAMES)):
        rawprobe.check()


def test_an_allowed_port_leaves_the_hosts_other_ports_denied(planned):
    probes = planned("--deny", "198.18.0.0/15:80,3128", "--allow", "198.19.77.20:3128")
    assert ("198.19.77.20", "tcp", 80) in probes
    assert ("198.19.77.20", "tcp", 3128) not in probes
    assert ("198.18.0.1", "tcp", 3128) in probes


def test_exceptions_are_taken_out_and_listed(write_policy, dry_run, planned):
    path = write_policy(
        "except = '198.18.0.8'\n[[deny]]\ntargets = '198.18.0.8-198.18.0.9'\n"
        "tcp = [22, 80, 443]\nexcept = '198.18.0.9:22'"
    )
    assert planned(path) == WEB
    assert set(dry_run(path)["rules"][0]["excepted"]) == {"198.18.0.8", "198.18.0.9:22"}


def test_a_large_range_is_sampled_the_same_way_every_time(write_policy, dry_run, planned):
    assert len(planned("--deny", "198.18.0.0/22:80")) == 1024
    sample = planned("--deny", "198.18.0.0/21:80")
    assert {("198.18.0.1", "tcp", 80), ("198.18.1.1", "tcp", 80)} < sample
    assert sample == planned("--deny", "198.18.0.0-198.18.7.255:80")
    (rule,) = dry_run("--deny", "198.18.0.0/21:80")["rules"]
    assert rule["coverage"] == [{"target": "198.18.0.0/21", "probed": 256, "total": 2048}]
    for wanted, count in (("'all'", 2048), ("2000", 2000), ("5", 5)):
        path = write_policy(f"[[deny]]\ntargets = '198.18.0.0/21:80'\nsample = {wanted}")
        assert len(planned(path)) == count


@pytest.mark.parametrize(
    ("spec", "note"),
    [
        (f"{FAR6}:443", f"for port 443 write [{FAR6}]:443"),
        ("198.18.0.9/30", "means its whole network, 198.18.0.8/30"),
    ],
)
def test_a_spec_that_may_be_misread_gets_a_note(spec, note, lab):
    with lab.host("alone").entered():
        (rule,) = rawprobe.check(deny=spec).rules
    assert note in " ".join(rule.notes)


def test_a_decoy_is_never_a_target(dry_run):
    decoy = dry_run("--deny", FAR4)["decoys"][0]
    assert decoy not in dry_run("--deny", decoy)["decoys"]


def test_the_schema_accepts_what_ships_and_knows_the_same_keys(schema, pytestconfig):
    validator = schema("policy")
    examples = [path.read_text() for path in (pytestconfig.rootpath / "examples").glob("*.toml")]
    for text in (CLEAN, *examples, *map(profiles.text, profiles.NAMES)):
        validator.validate(tomllib.loads(text))
    known = validator.schema
    assert set(known["properties"]) == set(policy_file.POLICY_KEYS)
    assert set(known["$defs"]["rule"]["properties"]) == set(policy_file.ALLOW_KEYS)
    assert known["properties"]["include"]["anyOf"][0]["enum"] == list(profiles.NAMES)


@pytest.mark.parametrize(
    "text",
    ["", RULE + "tpc = 80", RULE + "tcp = 70000", "[[deny]]\nname = 'x'", "include = 'nope'"],
)
def test_the_schema_refuses_bad_policies(text, schema):
    assert not schema("policy").is_valid(tomllib.loads(text))
