"""Proxy URLs."""

import pytest

from rawprobe._policy.proxy_urls import parse_proxy


@pytest.mark.parametrize(
    ("url", "label", "credentials"),
    [
        ("192.0.2.1:3128", "http://192.0.2.1:3128", None),
        ("SOCKS5H://[2001:db8::1]/", "socks5h://[2001:db8::1]:1080", None),
        ("http://ann:se%2Fcret@p.example:8/", "http://***@p.example:8", (b"ann", b"se/cret")),
        ("ann:se/c#r@et@p.example", "http://***@p.example:80", (b"ann", b"se/c#r@et")),
        ("http://ann:cret", "$origin", None),
        ("gopher://ann:cret@p.example", "$origin", None),
    ],
)
def test_a_proxy_url_is_shown_without_its_credentials(url, label, credentials):
    proxy = parse_proxy(url, "$origin")
    assert (proxy.label, proxy.credentials) == (label, credentials)
    assert not any(word in repr(proxy) for word in ("ann", "cret"))
