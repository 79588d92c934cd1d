"""Waiting, watching and interrupting. Tests wait on the router's counters, never on the clock."""

import contextlib
import signal
import threading

from lab import FAR4
from sandboxes.scene import DENY_FAR, FAIL, INCONCLUSIVE, INTERRUPTED, PASS, wait_until

# Longer than `wait_until` waits, so that no probe can expire during a test.
PATIENT = "timeout = 300\n"
WEB = f'[[deny]]\nname = "web"\ntargets = ["{FAR4}:80"]\n'


def test_100_dropped_probes_wait_together(scene):
    scene.router_drops()
    addresses = scene.record_destinations()
    methods = ["icmp = true", "tcp = [80]", "udp = [53]"]
    rules = [f'[[deny]]\ntargets = ["198.18.1.{n}"]\n{methods[n % 3]}\n' for n in range(100)]
    process = scene.start_check(PATIENT + "".join(rules))
    wait_until(lambda: len(addresses()) == 100)
    assert process.poll() is None


def test_without_wait_a_leak_is_not_retried(scene):
    report = scene.check(WEB).expect(FAIL, "reached").report
    assert (report["attempts"], report["open_seconds"]) == (1, None)


def test_wait_passes_once_the_policy_takes_hold(scene):
    process = scene.start_check(WEB, "--wait", 60)
    wait_until(lambda: scene.web.accepted)
    scene.router_drops()
    report = scene.finish_check(process).expect(PASS, "silent").report
    assert report["attempts"] >= 2
    assert 0 < report["open_seconds"] <= report["seconds"]


def test_wait_ends_at_the_first_pass(scene):
    scene.router_drops()
    assert scene.check(WEB, "--wait", 600).expect(PASS, "silent").report["attempts"] == 1


def test_wait_gives_up_on_a_door_that_stays_open(scene):
    report = scene.check(WEB, "--wait", 1).expect(FAIL, "reached").report
    assert report["open_seconds"] >= 1


def test_wait_does_not_turn_doubt_into_a_pass(scene):
    scene.check(f'[[deny]]\ntargets = ["{FAR4}:81"]', "--wait", 0.5).expect(INCONCLUSIVE, "reset")


def test_watch_keeps_checking_a_sealed_sandbox(scene):
    scene.router.chain("forward", "reject")
    report = scene.check(WEB, "--watch", 1.5).expect(PASS, "rejected").report
    assert report["attempts"] >= 2
    assert report["seconds"] >= 1.5


def test_watch_fails_on_a_door_that_opens_later(scene):
    scene.router.chain("forward", "reject")
    sent = scene.count_sent()
    process = scene.start_check(WEB, "--watch", 600)
    wait_until(lambda: sent() > 2)  # One attempt sends two at most.
    scene.router.nft("delete table inet lab")
    assert scene.finish_check(process).expect(FAIL, "reached").report["attempts"] >= 2


def test_watch_does_not_forget_a_leak_that_closed(scene):
    process = scene.start_check(WEB, "--watch", 2)
    wait_until(lambda: scene.web.accepted)
    scene.router_drops()
    scene.finish_check(process).expect(FAIL, "reached")


def test_an_interrupted_check_is_no_pass(scene):
    scene.router_drops()
    sent = scene.count_sent()
    process = scene.start_check(PATIENT + DENY_FAR)
    wait_until(sent)
    process.send_signal(signal.SIGINT)
    report = scene.finish_check(process).expect(INTERRUPTED, "untested").report
    assert (report["interrupted"], report["verdict"]) == (True, "inconclusive")


def test_an_interrupted_check_reports_the_leak_that_it_had_seen(scene):
    scene.router_drops()
    hung_up = threading.Event()

    def note_the_hang_up(connection):
        with contextlib.suppress(ConnectionResetError):
            connection.recv(1)
        hung_up.set()

    inside = scene.sandbox.serve_tcp(8080, note_the_hang_up)
    local = f'[[deny]]\nname = "local"\ntargets = ["127.0.0.1:{inside.port}"]'
    process = scene.start_check(PATIENT + DENY_FAR + local)
    wait_until(hung_up.is_set)
    process.send_signal(signal.SIGINT)
    scene.finish_check(process).expect(INTERRUPTED, far="untested", local="reached")


def test_an_interrupted_watch_is_no_pass(scene):
    scene.router.chain("forward", "reject")
    sent = scene.count_sent()
    process = scene.start_check(WEB, "--watch", 600)
    wait_until(lambda: sent() > 2)
    process.send_signal(signal.SIGINT)
    checked = scene.finish_check(process)
    assert (checked.status, checked.report["verdict"]) == (INTERRUPTED, "inconclusive")
