"""The forms that people write for Cursor, gh-aw, tinyproxy and squid."""

import json
import re

import pytest

from rawprobe import PolicyError
from rawprobe._policy.dialects import read_allow_list

BOTH = "a.example *.a.example"
WEB = "a.example:80,443 *.a.example:80,443"
TINYPROXY = 'Filter "/no/such/folder/hosts"\nFilterDefaultDeny Yes\n'
BY_URL = f"{TINYPROXY}FilterType ere\nFilterURLs On\n"
ACL, END = "acl ok dstdomain .a.example\n", "http_access allow ok\nhttp_access deny all\n"


def cursor(**policy):
    return json.dumps({"networkPolicy": policy})


def gh_aw(settings):
    return f"---\non: push\n{settings}\n---\nText.\n"


@pytest.fixture
def read(write_policy):
    """A pair of texts is a configuration, and the file `hosts` beside it."""

    def run(dialect, text):
        if isinstance(text, tuple):
            write_policy(text[1], "hosts")
            text = text[0]
        return read_allow_list(f"{dialect}:{write_policy(text, 'file')}")

    return run


@pytest.mark.parametrize(
    ("dialect", "text", "only", "note"),
    [
        ("cursor", '{"type": "workspace_readonly"}', "", "nothing is permitted"),
        ("cursor", '{"disableTmpWrite": false}', "", "nothing is permitted"),
        ("cursor", cursor(allow=["a.example:8443"]), "a.example", "matches hosts alone"),
        ("cursor", cursor(allow=["*.a.example", "b.example"], deny=["b.example"]), BOTH, "team"),
        ("gh-aw", gh_aw("network: {allowed: [node, a.example]}"), WEB, "the ecosystem node"),
        ("gh-aw", gh_aw("network: defaults"), "", "the ecosystem defaults"),
        ("gh-aw", gh_aw("network: {allowed: ['*.a.example']}\nimports: [b.md]"), WEB, "imports"),
        ("tinyproxy", "a.example", BOTH, "line 1: `a.example` is read as"),
        ("tinyproxy", r"^(www\.)?a\.example$", "a.example www.a.example", "FilterType ere"),
        ("tinyproxy", "^a\\.example$\n^(b)\\1$", "a.example", "line 2: `^(b)\\1$` is left out"),
        ("tinyproxy", (TINYPROXY, r"^a\.example$"), "a.example", "is read in its place"),
        ("tinyproxy", (BY_URL, "a.example"), BOTH, "also matches the path"),
        ("tinyproxy", (BY_URL, r"(^|\.)a\.example:443$"), "a.example:443 *.a.example:443", "URL"),
        (
            "tinyproxy",
            (BY_URL, "a.example\n^b\\.example$"),
            BOTH,
            "line 2: `^b\\.example$` is left",
        ),
        ("tinyproxy", (BY_URL, "a.example\n^http://b\\.example/"), BOTH, "/` is left out"),
        ("squid", (f'acl ok dstdomain "/no/such/hosts"\n{END}', ".a.example"), BOTH, "its place"),
        ("squid", f"{ACL}http_access allow localhost\n{END}", BOTH, "line 2: Left out"),
        ("squid", f"{ACL}ssl_bump splice all\n{END}", BOTH, "line 2: ssl_bump is not read"),
    ],
)
def test_what_is_permitted_and_said(read, dialect, text, only, note):
    found = read(dialect, text)
    assert " ".join(found.only) == only
    assert note in " ".join(found.notes)


@pytest.mark.parametrize(
    ("dialect", "text", "cause"),
    [
        ("cursor", '{"name": "a"}', "it has no allow list"),
        ("cursor", '{"type": "insecure_none"}', "switches the sandbox off"),
        ("cursor", cursor(default="allow"), "permits every host"),
        ("gh-aw", gh_aw("sandbox: {agent: false}"), "switches the firewall off"),
        ("gh-aw", "Text.\n", "no front matter"),
        ("tinyproxy", "Port 8888\n", "it has no Filter"),
        ("tinyproxy", 'Filter "hosts"\n', "without `FilterDefaultDeny Yes`"),
        ("tinyproxy", "*.a.example\n", "add #fnmatch"),
        ("tinyproxy", f"{BY_URL}FilterType fnmatch\n", "line 4: with FilterURLs the globs"),
        ("squid", f"include /no/such/more.conf\n{ACL}{END}", "line 1: there is no file"),
        ("squid", END, "line 1: no ACL is named 'ok'"),
        ("squid", "http_access allow all\n", "squid allows any host"),
    ],
)
def test_it_is_refused_with_the_cause(read, dialect, text, cause):
    with pytest.raises(PolicyError, match=re.escape(cause)):
        read(dialect, text)
