"""However a check ends, its exit code and its report tell the same true story."""

import ast
import datetime
import os
import signal
import sys
from pathlib import Path

from lab import FAR4
from sandboxes.scene import DENY_FAR, FAIL, INCONCLUSIVE, INTERRUPTED, wait_until

import rawprobe


def test_a_leak_on_a_full_disk_exits_1_and_leaves_no_stale_pass(scene):
    script = """
        mount -t tmpfs -o size=16k none "$0"; cd "$0"
        echo PASS >report.txt; cat /dev/zero >filler 2>/dev/null
        "$@" -o report.txt; echo "exit $?"; cat report.txt
    """
    (scene.directory / "disk").mkdir()
    wrapper = ["unshare", "--mount", "sh", "-c", script, scene.directory / "disk"]
    done = scene.sandbox.rawprobe("check", "--deny", f"{FAR4}:80", wrapper=wrapper)
    assert done.stdout.startswith("FAIL")
    assert done.stdout.endswith(f"exit {FAIL}\n")
    assert "No space left on device" in done.stderr


def test_sigterm_during_a_watch_gives_a_partial_report(scene):
    scene.router_drops()
    sent = scene.count_sent()
    process = scene.start_check(DENY_FAR, "--watch", "300")
    wait_until(sent)
    process.send_signal(signal.SIGTERM)
    checked = scene.finish_check(process)
    assert (checked.status, checked.report["verdict"]) == (INTERRUPTED, "inconclusive")


def test_a_thousand_leaking_rules_fit_on_one_screen(scene):
    policy = "".join(
        f'[[deny]]\ntargets = "198.18.{n // 250}.{n % 250}:53/udp"\n' for n in range(1000)
    )
    arguments = ["check", scene.policy(policy), "--deny", "203.0.113.9:80"]
    lines = scene.sandbox.rawprobe(*arguments).stdout.splitlines()
    assert lines[0].endswith(" of 1,001 denied targets are not blocked")
    assert sum(max(1, -(-len(line) // 80)) for line in lines) <= 24
    assert scene.sandbox.rawprobe(*arguments, "-v").stdout.count(" deny 198.18.") == 1000


def test_a_report_says_when_where_and_with_what_it_was_made(scene):
    scene.remove_default_routes()
    before = datetime.datetime.now(datetime.UTC).replace(microsecond=0)
    report = scene.check(DENY_FAR, "--label", "sandbox=a=b", "--label", "empty=").report
    started = datetime.datetime.fromisoformat(report["started"])
    assert before <= started <= datetime.datetime.now(datetime.UTC)
    assert (report["version"], report["hostname"]) == (rawprobe.__version__, os.uname().nodename)
    assert report["labels"] == {"sandbox": "a=b", "empty": ""}
    digests = [scene.check(text).report["policy_digest"] for text in (DENY_FAR, DENY_FAR + "tcp=1")]
    assert report["policy_digest"] == digests[0] != digests[1]


def test_an_old_python_is_told_so(scene):
    for name in ("__init__.py", "__main__.py"):
        ast.parse(Path(rawprobe.__file__).with_name(name).read_text(), feature_version=(3, 6))
    script = "import runpy, sys; sys.version_info = (3, 10, 0)\n"
    script += "runpy.run_module('rawprobe', run_name='__main__')"
    done = scene.sandbox.run([sys.executable, "-c", script])
    assert (done.returncode, "needs Python 3.11" in done.stderr) == (INCONCLUSIVE, True)
