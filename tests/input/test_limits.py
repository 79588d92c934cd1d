"""The stated limits are refused within 256 MB of memory and a few seconds of processor time."""

import resource
import subprocess
import sys

import pytest
from lab import RAWPROBE

import rawprobe
from rawprobe._policy import profiles
from rawprobe._policy.build import build_policy
from rawprobe._targets.ports import parse_ports

MEBIBYTE = 1 << 20
PROBES = "limit of 16,777,216 probes"
CHECK = ["check", "--deny", "127.0.0.1"]


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (256_000_000, 256_000_000))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def capped(*arguments, stdin=subprocess.DEVNULL, program=RAWPROBE):
    command = [*program, *map(str, arguments)]
    return subprocess.run(command, stdin=stdin, capture_output=True, text=True, preexec_fn=cap)


def refusal(*arguments, **options):
    done = capped(*arguments, **options)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    return done.stderr


@pytest.fixture
def path(tmp_path):
    yield tmp_path / "input"
    (tmp_path / "input").unlink(missing_ok=True)


def hosts(count, form="{}"):
    return ",".join(f'"{form.format(f"2001:db8:{n:x}::")}"' for n in range(count))


@pytest.mark.parametrize(
    "arguments",
    [
        ["ping", "::/0"],
        ["tcp", "198.18.0.0/15", "-p", "1-65535"],
        ["udp", "127.0.0.1", "-p", "1,2", "-c", "8388609"],
        ["check", "--deny", "198.18.0.0/22:1-65535"],
    ],
    ids=" ".join,
)
def test_too_many_probes(arguments):
    assert PROBES in refusal(*arguments)


def test_a_run_within_the_limit_that_does_not_fit_says_so():
    done = capped("ping", "127.0.0.0/8")
    assert (done.returncode, done.stderr.count("\n")) == (3, 1)
    assert "out of memory" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "limit"),
    [(["ping", "-f"], 64), (["check"], 1), ([*CHECK, "--baseline"], 256)],
    ids=["targets", "policy", "baseline"],
)
def test_a_file_that_is_too_long_or_never_ends(arguments, limit, path):
    with path.open("wb") as sparse:
        sparse.truncate(limit * MEBIBYTE + 1)
    with subprocess.Popen(["yes", "127.0.0.1"], stdout=subprocess.PIPE) as endless:
        for source in (path, "/dev/zero", "-"):
            assert f"limit of {limit} MiB" in refusal(*arguments, source, stdin=endless.stdout)


@pytest.mark.parametrize("line", [b"127.0.0.1\n", b"127.0.0.1,"], ids=["lines", "one line"])
def test_a_full_target_file_with_too_many_probes_is_refused_unparsed(line, path):
    path.write_bytes("# \U0001f600\n".encode() + line * (64 * MEBIBYTE // len(line) - 1))
    assert PROBES in refusal("tcp", "-p", "1-100", "-f", path)


LONG_WORDS = """
import sys, rawprobe
path, size = sys.argv[1], int(sys.argv[2])
for unit in ("a", "Aa", "1", "a.", "1.", "1-", "a:", "::%a-", "\u00e9"):
    word = unit * (size // len(unit))
    for frame in ("{}", "198.18.0.9\\n{}\\n", "name,ip\\nweb,{}\\n", None):
        try:
            if frame:
                with open(path, "w", encoding="utf-8") as file:
                    file.write(frame.format(word))
            rawprobe.read_targets(path) if frame else rawprobe.tcp(word, 80)
        except rawprobe.TargetError as error:
            print(len(str(error)))
"""


@pytest.mark.parametrize("size", [20_000, 4 * MEBIBYTE])
def test_one_long_word_is_refused_at_once_and_briefly(size, path):
    """Work that grows with the square of a word would take each of the 36 past the limit."""
    done = capped("-c", LONG_WORDS, path, size, program=[sys.executable])
    lengths = list(map(int, done.stdout.split()))
    assert len(lengths) == 36, done.stderr
    assert max(lengths) < 400


HUGE_POLICIES = {
    "nested lists": (lambda: "include = " + "[" * (MEBIBYTE - 20), "line 1: this is nested"),
    "nested tables": (lambda: "\na = " + "{a=" * 300_000, "line 2: this is nested"),
    "a dotted key": (lambda: "a." * 500_000 + "a = 1", "line 1: this is nested"),
    "a dotted heading": (lambda: "[" + '"a".' * 250_000 + "a]", "line 1: this is nested"),
    "many tables": (
        lambda: "".join(f"[{n:x}{'.a' * 14}]\n" for n in range(29_000)),
        "line 1: this is nested",
    ),
    "a long number": (lambda: "timeout = " + "9" * 1_000_000, "not valid TOML"),
    "sampled ranges": (lambda: f"[[deny]]\ntargets = [{hosts(12_000, '{}/64')}]", PROBES),
    "as many exceptions": (
        lambda: (
            f"except = [{hosts(5000, '{}1')}]\n"
            f"[[deny]]\ntcp = '1-2000'\ntargets = [{hosts(5000, '{}2')}]"
        ),
        PROBES,
    ),
}


@pytest.mark.parametrize(("make", "message"), HUGE_POLICIES.values(), ids=HUGE_POLICIES)
def test_a_policy_that_fits_the_size_limit_and_is_still_too_much(make, message, path):
    path.write_text(make())
    assert message in refusal("check", "--dry-run", path)


def test_a_deeply_nested_baseline(path):
    path.write_text("[" * MEBIBYTE)
    assert "is not a baseline" in refusal(*CHECK, "--baseline", path)


def test_an_endless_iterator_of_targets():
    script = "import itertools, rawprobe; rawprobe.tcp(itertools.repeat('127.0.0.1'), '1-100')"
    assert PROBES in capped("-c", script, program=[sys.executable]).stderr


def test_a_list_that_holds_itself():
    loop = []
    loop.append(loop)
    for targets, ports in ((loop, 80), ("127.0.0.1", loop)):
        with pytest.raises(rawprobe.TargetError, match="nested more than 100 deep"):
            rawprobe.tcp(targets, ports)


def test_repeated_port_ranges_are_not_walked_again():
    assert parse_ports("2-65535," * 20_000) == list(range(2, 65536))


def test_profiles_that_include_each_other_are_each_read_once(monkeypatch):
    text = 'include = ["host", "private"]\n[[deny]]\ntargets = "192.0.2.1"'
    monkeypatch.setattr(profiles, "text", lambda name: text)
    assert [rule.profile for rule in build_policy(profiles="host").rules] == ["host", "private"]


def test_a_policy_cannot_include_a_file(path):
    path.write_text(f'include = "{path}"')
    with pytest.raises(rawprobe.PolicyError, match="there is no profile"):
        rawprobe.check(path)
