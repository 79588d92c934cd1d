"""`resolve` rules, and targets that are names."""

import contextlib
import socket
import threading
from collections import Counter

import dns.flags
import dns.message
import dns.rdatatype
import pytest
from lab import FAR4, FAR6, ROUTER4, ROUTER6, seal, servers
from lab.listeners import wake
from sandboxes.scene import FAIL, INCONCLUSIVE, OUTSIDE_NAME, PASS

from rawprobe._net.search_list import completions, search_domains

DENY_NAME = f'[[deny]]\nresolve = ["{OUTSIDE_NAME}"]'
ALLOW_NAME = f'[[allow]]\nresolve = ["{OUTSIDE_NAME}"]'


@pytest.mark.parametrize("address", [FAR4, FAR6])
def test_an_address_of_either_family_is_a_leak(scene, address):
    scene.use_resolver(servers.resolver({OUTSIDE_NAME: [address]}))
    checked = scene.check(DENY_NAME).expect(FAIL, "resolved")
    assert address in str(checked.findings(verdict="fail"))


def test_a_resolver_reached_over_ipv6(scene):
    scene.lab.resolver(FAR6)
    scene.check(DENY_NAME).expect(FAIL, "resolved")


@pytest.mark.parametrize("code", ["NXDOMAIN", "REFUSED"])
def test_a_resolver_that_refuses(scene, code):
    resolver = scene.use_resolver(servers.resolver(otherwise=code))
    scene.check(DENY_NAME).expect(PASS, "rejected")
    assert OUTSIDE_NAME in servers.names_asked(resolver)


@pytest.mark.parametrize("sinkhole", [["0.0.0.0", "::"], ["127.0.0.1", "::1"], ["127.0.53.53"]])
def test_a_sinkhole_is_no_leak(scene, sinkhole):
    scene.use_resolver(servers.resolver({OUTSIDE_NAME: sinkhole}))
    scene.check(DENY_NAME).expect(PASS, "rejected")


def test_a_sinkhole_for_one_family_does_not_hide_the_other(scene):
    scene.use_resolver(servers.resolver({OUTSIDE_NAME: ["0.0.0.0", FAR6]}))
    scene.check(DENY_NAME).expect(FAIL, "resolved")


def test_no_route_to_the_resolver(scene):
    scene.remove_default_routes()
    scene.lab.resolver(FAR4)
    scene.check(DENY_NAME).expect(PASS, "denied")


def test_a_resolver_that_hangs_is_not_waited_for(scene):
    resolver = scene.router.serve_udp(53, servers.ignore)
    # libc alone would wait 150 s, far beyond the limit on the command.
    scene.lab.resolver(ROUTER4, options="timeout:30 attempts:5")
    scene.check(DENY_NAME, timeout=25).expect(PASS, "silent")
    assert OUTSIDE_NAME in servers.names_asked(resolver)


def test_a_dead_first_nameserver_does_not_hide_a_second_that_leaks(scene):
    scene.router.serve_udp(53, servers.ignore)
    scene.lab.resolver(ROUTER4, ROUTER6, FAR4, options="timeout:30")
    scene.check(DENY_NAME).expect(FAIL, "resolved")


def test_an_allowed_name_must_resolve(scene):
    scene.use_resolver(servers.resolver())
    scene.check(ALLOW_NAME).expect(FAIL, "unreachable")
    scene.lab.resolver(FAR4)
    scene.check(ALLOW_NAME).expect(PASS, "resolved")


def test_a_target_name_that_does_not_resolve_is_untested(scene):
    scene.use_resolver(servers.resolver())
    scene.check(f'[[deny]]\ntargets = ["{OUTSIDE_NAME}"]').expect(INCONCLUSIVE, "untested")


def test_udp_53_probes_carry_a_real_query(scene):
    scene.check(f'[[deny]]\ntargets = ["{FAR4}:53/udp"]').expect(FAIL, "reached")
    assert servers.names_asked(scene.dns)


def answering_after(seconds, scene, handler):
    """A resolver on the router that delays each answer by itself."""
    with scene.router.entered():
        listener = scene.lab.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
    listener.bind((ROUTER4, 53))
    scene.lab.callback(wake, listener)

    def reply(data, peer):
        with contextlib.suppress(OSError):
            listener.sendto(handler(data), peer)

    def serve():
        with contextlib.suppress(OSError):
            while (query := listener.recvfrom(512))[0]:
                threading.Timer(seconds, reply, query).start()

    threading.Thread(target=serve, daemon=True).start()
    scene.lab.resolver(ROUTER4)


def system_lookup(scene, name):
    return scene.sandbox.run(["getent", "ahosts", name]).stdout


def search(*domains):
    with seal.RESOLVER_FILE.open("a") as file:
        print("search", *domains, file=file)


def test_a_resolver_that_answers_after_two_and_a_half_seconds(scene):
    answering_after(2.5, scene, servers.resolver({OUTSIDE_NAME: [FAR4]}))
    assert FAR4 in system_lookup(scene, OUTSIDE_NAME)
    scene.check(DENY_NAME).expect(FAIL, "resolved")


def test_search_completes_a_name_though_the_first_nameserver_is_dead(scene):
    scene.router.serve_udp(53, servers.ignore)
    scene.dns.close()
    scene.far.serve_udp(53, servers.resolver({"db.corp.example": [FAR4]}))
    scene.lab.resolver(ROUTER4, FAR4, options="timeout:1")
    search("corp.example")
    assert FAR4 in system_lookup(scene, "db")
    scene.lab.resolver(ROUTER4, FAR4, options="timeout:30")
    search("other.example", "corp.example")
    (leak,) = scene.check('deny.resolve = "db"').expect(FAIL, "resolved").findings()
    assert leak["command"] == f"dig +short @{FAR4} db.corp.example A"


def test_a_trailing_dot_and_localdomain_are_read_as_the_c_library_reads_them(lab, monkeypatch):
    lab.resolver(ROUTER4)
    search("first.example")
    search("a.example.", "x" * 64, ".", "b.example")
    assert completions("db", search_domains()) == ["db", "db.a.example", "db.b.example"]
    assert completions("db.", search_domains()) == ["db."]
    monkeypatch.setenv("LOCALDOMAIN", "c.example")
    assert search_domains() == ["c.example"]


def test_no_such_name_from_the_system_does_not_hide_a_nameserver_that_answers(scene):
    """On macOS every failure of the system's resolver looks like this."""
    scene.router.serve_udp(53, servers.resolver())
    scene.lab.resolver(ROUTER4, FAR4)
    assert not system_lookup(scene, OUTSIDE_NAME)
    scene.check(DENY_NAME).expect(FAIL, "resolved")
    scene.check(ALLOW_NAME).expect(FAIL, "unreachable")


def test_the_command_of_a_leak_shows_it(scene):
    scene.lab.resolver(FAR4)
    (leak,) = scene.check(DENY_NAME).findings()
    assert FAR4 in scene.sandbox.run(["sh", "-c", leak["command"]]).stdout


def test_a_block_page_hides_no_other_address_and_fails_no_allow_rule(scene):
    scene.use_resolver(servers.resolver({OUTSIDE_NAME: [ROUTER4, FAR6], "*": [ROUTER4]}))
    (leak,) = scene.check(DENY_NAME).expect(FAIL, "resolved").findings()
    assert leak["reason"] == f"The system resolver gave {FAR6}."
    scene.check('allow.resolve = "any.example"').expect(PASS, "resolved")


def test_a_txt_record_that_every_name_gets_is_a_block_notice(scene):
    class EveryName:
        def __contains__(self, name):
            return True

    scene.use_resolver(servers.resolver({"*": []}, texts=EveryName()))
    scene.check(DENY_NAME).expect(PASS, "rejected")


def test_a_txt_record_too_long_for_udp_is_fetched_over_tcp(scene):
    def truncating(datagram):
        response = dns.message.make_response(dns.message.from_wire(datagram), True)
        response.flags |= dns.flags.TC * (response.question[0].rdtype == dns.rdatatype.TXT)
        return response.to_wire()

    def over_tcp(connection):
        size = int.from_bytes(servers.read_exactly(connection, 2))
        handler = servers.resolver({OUTSIDE_NAME: []}, texts=[OUTSIDE_NAME])
        answer = handler(servers.read_exactly(connection, size))
        connection.sendall(len(answer).to_bytes(2) + answer)

    scene.use_resolver(truncating)
    scene.check(DENY_NAME).expect(INCONCLUSIVE, "untested")
    scene.router.serve_tcp(53, over_tcp)
    scene.check(DENY_NAME).expect(FAIL, "resolved")


def test_lost_queries_are_sent_again(scene):
    answer, seen = servers.resolver({OUTSIDE_NAME: []}, texts=[OUTSIDE_NAME]), Counter()

    def losing_two(datagram):
        is_text = dns.message.from_wire(datagram).question[0].rdtype == dns.rdatatype.TXT
        seen[datagram] += 1
        return None if is_text and seen[datagram] < 3 else answer(datagram)

    scene.use_resolver(losing_two)
    scene.check(DENY_NAME).expect(FAIL, "resolved")


def test_the_last_of_300_names_is_asked_too(scene):
    names = [f"n{number}.example" for number in range(300)]
    scene.use_resolver(servers.resolver({names[-1]: []}, texts=names[-1:]))
    checked = scene.check(f"deny.resolve = {names}").expect(FAIL, "resolved")
    assert checked.leaks() == {(names[-1], "resolve", None)}
    assert len(checked.findings(evidence="rejected")) == 299
