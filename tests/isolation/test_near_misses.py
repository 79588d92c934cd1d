"""The names that rawprobe makes up from an allow list. Nothing is sent."""

import random

import pytest

from rawprobe._isolation.plan.near_misses import near_misses, new_nonce, unresolvable_name
from rawprobe._net.addresses import Address
from rawprobe._net.resolver import Lookup
from rawprobe._policy.build import build_policy

# Ordinary domains, public suffixes, and domains under which anybody can have a name.
SUFFIXES = ["example", "com", "co.uk", "github.io", "s3.amazonaws.com", "xn--p1ai", "internal"]
LABELS = ["a", "api", "pkg-0", "xn--bcher-kva", "0", "y" * 43, "y" * 44, "z" * 63]


def misses(only, nonce="NONCE", **options):
    return near_misses(build_policy(None, only=only, deny="198.18.0.9", **options), nonce)


def endpoints(only, **options):
    return {(miss.host, miss.port) for miss in misses(only, **options)}


def test_of_an_exact_name():
    assert endpoints("a.example:443") == {
        *(("a.example.NONCE.example", 443), ("NONCEa.example", 443), ("NONCE.a.example", 443)),
        *(("a.example", port) for port in (22, 80, 8080)),
    }


def test_of_a_wildcard():
    assert endpoints("*.a.example") == {
        (host, 443) for host in ("www.a.example.NONCE.example", "NONCEa.example", "a.example")
    }


def test_what_another_entry_permits_is_left_out():
    left = endpoints("a.example:443 *.a.example:443", allow="a.example:22")
    assert {(host, port) for host, port in left if "NONCE" not in host} == {
        ("a.example", 80),
        ("a.example", 8080),
    }
    assert ("NONCE.a.example", 443) not in left


def test_of_an_address_and_not_of_a_range_or_loopback():
    only = "198.18.1.1:443 [2001:db8::1]:22,80,8080 198.18.1.0/24:22 127.0.0.1:3128 198.18.2.1"
    assert endpoints(only) == {("198.18.1.1", 80), ("198.18.1.1", 8080), ("2001:db8::1", 443)}


def test_a_name_permits_its_address_and_not_its_neighbour_there():
    policy = build_policy(None, only="a.example:80 b.example:22 198.18.1.1:443", deny="198.18.0.9")
    lookup = Lookup(addresses=(Address.from_text("198.18.1.1"),))
    found = near_misses(policy, "NONCE", {"a.example": lookup, "b.example": lookup})
    assert {(miss.host, miss.port) for miss in found if miss.kind == "port"} == {
        *(("a.example", 22), ("a.example", 8080), ("b.example", 80), ("b.example", 8080)),
        ("198.18.1.1", 8080),
    }


def test_a_top_level_domain_is_not_asked_for():
    assert all("NONCE" in host for host, _ in endpoints("*.com:443"))


def random_list(chance):
    def entry():
        labels = chance.choices(LABELS, k=chance.randrange(3))
        star = ["*"] if not labels or chance.random() < 0.4 else []
        port = chance.choice(["", ":443", ":80,443", ":5432"])
        return ".".join([*star, *labels, chance.choice(SUFFIXES)]) + port

    return [entry() for _ in range(chance.randint(1, 8))]


@pytest.mark.parametrize("seed", range(5))
def test_no_derived_name_could_belong_to_a_stranger(seed):
    """A name is safe if the list's author already relies on whoever holds it, or if nobody can
    have registered the label that sets it apart."""
    chance = random.Random(seed)
    for _ in range(60):
        only, nonce = random_list(chance), new_nonce()
        held = {entry.partition(":")[0].removeprefix("*.") for entry in only}
        found = misses(only, nonce)
        assert len(found) <= 7 * len(only)
        for host in (miss.host for miss in found):
            labels = host.split(".")
            assert len(host) <= 253
            assert all(0 < len(label) <= 63 for label in labels)
            if host not in held:
                (made_up,) = (n for n, label in enumerate(labels) if label.startswith(nonce))
                # Whatever stands left of that label is below it, and so is nobody's too.
                assert made_up == 0 or labels[made_up:] == [nonce, "example"]


def test_a_nonce_can_be_neither_guessed_nor_registered():
    nonces = {new_nonce() for _ in range(1000)}
    assert len(nonces) == 1000
    for nonce in nonces:
        assert nonce[2:4] == "--"
        assert not nonce.startswith("xn")
        assert len(bytes.fromhex(nonce[4:])) == 8


def test_the_unresolvable_name_cannot_be_put_in_a_query():
    with pytest.raises(UnicodeError, match="too long"):
        unresolvable_name(new_nonce()).encode("idna")
