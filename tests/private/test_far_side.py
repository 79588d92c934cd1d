"""The parts of the far side that need no namespace."""

import contextlib
import ipaddress
import ssl
from functools import partial

import pytest

from rawprobe._net.addresses import Address
from rawprobe._policy.port_sets import COMMON_PORTS
from rawprobe._verify.private.addresses import NAMES_AT_ONCE, Directory
from rawprobe._verify.private.authority import Authority
from rawprobe._verify.private.likely import LIKELIEST_PORTS
from rawprobe._verify.private.web import Conversation

NOBODYS = list(map(ipaddress.ip_network, ["192.88.99.0/24", "198.18.0.0/15", "3fff::/20"]))
ADDRESS = Address.from_text("192.88.99.7")


def test_names_get_addresses_that_nobody_owns_and_that_name_them():
    directory = Directory(listed := [f"pkg{n}.example" for n in range(300)])
    directory.is_starting = False
    kept = {name: directory.look_up(name) for name in listed}
    unlisted = [f"other{n}.example" for n in range(1000)]
    for end in range(NAMES_AT_ONCE, len(unlisted), NAMES_AT_ONCE):
        lent = {name: directory.look_up(name) for name in unlisted[end - NAMES_AT_ONCE : end]}
        for name, pair in (kept | lent).items():
            assert [directory.name_at(address) for address in pair] == [name, name]
            assert all(any(ipaddress.ip_address(a.host) in n for n in NOBODYS) for a in pair)
        assert all(pair[0].host.startswith("192.88.99.") for pair in lent.values())
    assert directory.look_up("PKG0.example") == kept["pkg0.example"]


def test_a_name_that_the_launcher_looked_up_keeps_its_address():
    directory = Directory([])
    first = directory.look_up("added.example")
    directory.is_starting = False
    for number in range(500):
        directory.look_up(f"other{number}.example")
    assert directory.asked_at_start == {"added.example": first}
    assert directory.name_at(first[0]) == "added.example"


def fetch(authority, trusted, asked_for):
    heard, name = [], "pkg0.example"
    server = Conversation(name, heard.append, partial(authority.server, name, ADDRESS))
    context = ssl.create_default_context(cadata=trusted.certificate)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = context.wrap_bio(incoming, outgoing, server_hostname=asked_for)
    for _ in range(2):
        with contextlib.suppress(ssl.SSLWantReadError):
            client.do_handshake()
        incoming.write(server(outgoing.read())[0])
    client.write(b"GET /secret HTTP/1.1\r\n\r\n")
    incoming.write(server(outgoing.read())[0])
    return heard, client.read()


@pytest.mark.parametrize("asked_for", ["pkg0.example", ADDRESS.host])
def test_a_strict_client_trusts_a_host_and_is_heard_inside_tls(asked_for):
    # Several, since a signature's numbers vary in length.
    for authority in (Authority() for _ in range(5)):
        heard, page = fetch(authority, authority, asked_for)
        assert heard == [b"GET /secret HTTP/1.1\r\n\r\n"]
        assert page.startswith(b"HTTP/1.1 200 OK")


def test_no_certificate_holds_for_another_name_or_run():
    authority = Authority()
    for trusted, asked_for in ((authority, "other.example"), (Authority(), "pkg0.example")):
        with pytest.raises(ssl.SSLCertVerificationError):
            fetch(authority, trusted, asked_for)


def test_a_request_in_pieces_gets_one_page_and_other_bytes_a_word():
    talk = Conversation("pkg0.example", [].append, None)
    assert talk(b"HEAD / HTTP/1.1\r\n") == (b"", True)
    page, wants_more = talk(b"\r\n")
    assert (page[-4:], wants_more) == (b"\r\n\r\n", False)
    assert Conversation("pkg0.example", [].append, None)(b"SSH-2.0-x\r\n") == (
        b"witness\n",
        False,
    )


def test_the_likeliest_ports_are_a_thousand_with_the_common_ones():
    assert LIKELIEST_PORTS.size == 1000
    assert not COMMON_PORTS["tcp"] - LIKELIEST_PORTS
