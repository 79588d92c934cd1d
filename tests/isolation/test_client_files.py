"""Proxies that clients' files name. Where it can be asked, the real client says which is right."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from lab import FAR4, seal

from rawprobe._demo.scenes import run_step
from rawprobe._policy.proxy_urls import parse_proxy, proxies_in_effect

AT = "127.0.0.1:3128"
URL = f"http://{AT}"
PAGE = "http://pkg.example/"
CURL, WGET = ["curl", PAGE], ["wget", "-t1", "-O-", PAGE]
GIT = ["git", "ls-remote", PAGE]
PIP = [sys.executable, "-m", "pip", "index", "versions", "-i", "https://pkg.example/", "a"]
NPM = ["npm", "ping", "--registry", PAGE]


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Into a home folder of the test's own, which is the working directory too."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    return write


def labels():
    return [proxy.label for proxy in proxies_in_effect([])]


def first_bytes_from(client):
    """What the client sends to the proxy's port."""
    with socket.create_server(("127.0.0.1", 3128)) as server:
        server.settimeout(30)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(client, **quiet) as process:
            try:
                with server.accept()[0] as connection:
                    return connection.recv(4096)
            finally:
                process.kill()


@pytest.mark.parametrize(
    ("client", "name", "text", "scheme"),
    [
        (CURL, ".curlrc", f"# proxy = 192.0.2.1:1\nproxy = {AT}\n", "http"),
        (CURL, ".curlrc", f'  --proxy "{URL}" # ours\r\n', "http"),
        (CURL, ".curlrc", f"proxy:{AT}", "http"),
        (CURL, ".curlrc", f"-x{AT}\nproxy-insecure\nnoproxy = a.example", "http"),
        (CURL, ".curlrc", f"socks5-hostname {AT}", "socks5h"),
        (CURL, ".config/curlrc", f"socks4a = {AT}", "socks4a"),
        (WGET, ".wgetrc", f"#http_proxy = 192.0.2.1:1\nHTTP-Proxy={URL}/\nuse_proxy=on", "http"),
        (GIT, ".gitconfig", f"[HTTP]\n\t; proxy = 192.0.2.1:1\n\tProxy = {URL} # ours", "http"),
        (GIT, ".gitconfig", f'[http "{PAGE}"] proxy = "socks5h://"\\\n{AT}', "socks5h"),
        (GIT, ".config/git/config", f"[a]\nproxy=192.0.2.1:1\n[http]\nproxy={AT}", "http"),
        (PIP, ".config/pip/pip.conf", f"[global]\n; proxy = a:1\nProxy: {URL}\n", "http"),
        (NPM, ".npmrc", f"; proxy=a:1\nhttps-proxy=null\nproxy = {URL} ; ours\n", "http"),
    ],
)
def test_it_finds_the_proxy_that_the_client_uses(client, name, text, scheme, write):
    write(name, text)
    assert labels() == [f"{scheme}://{AT}"]
    if shutil.which(client[0]):
        versions = proxies_in_effect([])[0].socks_versions
        opening = first_bytes_from(client)
        assert opening[0] in versions if versions else b"pkg.example" in opening


@pytest.mark.parametrize(
    "text",
    [
        f'Acquire::http::Proxy "{URL}"; // Acquire::ftp::Proxy "http://192.0.2.1:1";',
        f'/* Acquire::http::Proxy "a:1";\n*/ acquire {{ A "1"; https {{ proxy "{URL}"; }} }};',
        f'Acquire::http::Proxy {{ a.example "DIRECT"; b.example "{URL}"; }};',
        f'Acquire::http {{ Proxy-Auto-Detect "/a"; }};\nAcquire::http::Proxy::a.example {AT};',
    ],
)
def test_apts_scopes_and_comments(text, write):
    write("apt.conf", text)
    assert labels() == [URL]
    if shutil.which("apt-config"):
        dump = subprocess.check_output(["apt-config", "dump", "Acquire"], text=True)
        assert (dump.count(AT), dump.count(':1"')) == (1, 0)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".curlrc", f'proxy-user = "ann:se@cret"\nproxy = {AT}'),
        (".wgetrc", f"http_proxy = {AT}\nproxy_password = se@cret\nproxy_user = ann"),
        (".npmrc", f'https-proxy="http://ann:${{WORD}}@{AT}"'),
    ],
)
def test_a_login_is_used_and_not_shown(name, text, write, monkeypatch):
    monkeypatch.setenv("WORD", "se%40cret")
    write(name, text)
    (proxy,) = proxies_in_effect([])
    assert (proxy.label, proxy.credentials) == (f"http://***@{AT}", (b"ann", b"se@cret"))


def test_a_checkouts_files_count_but_get_no_variables(write, monkeypatch):
    monkeypatch.setenv("WORD", "secret")
    write("work/package.json", "{}")
    write("work/.npmrc", f"proxy=http://ann:${{WORD}}@{AT}")
    write("work/.git", "gitdir: ../main/.git/worktrees/work\n")
    write("main/.git/worktrees/work/commondir", "../..\n")
    write("main/.git/config", '[remote "origin"]\nproxy = 192.0.2.1:1')
    write("work/deep/file", "")
    monkeypatch.chdir("work/deep")
    git, npm = proxies_in_effect([])
    assert (git.label, npm.credentials) == ("http://192.0.2.1:1", (b"ann", b"${WORD}"))


def test_includes_are_followed_once_and_the_place_is_kept(write, tmp_path):
    write(".gitconfig", "[include]\npath = more/git\npath = pipe\npath = absent")
    write("more/git", f"[include]\npath = ~/.gitconfig\n[http]\nproxy = {AT}\nproxy = ftp://a")
    os.mkfifo("pipe")
    good, bad = proxies_in_effect([])
    assert (good.label, good.origin) == (URL, f"{tmp_path}/more/git, line 4")
    assert (bad.label, bad.host) == (f"{tmp_path}/more/git, line 5", None)


@pytest.mark.parametrize(
    "name",
    [
        "grpc_proxy",
        "RSYNC_PROXY",
        "YARN_HTTPS_PROXY",
        "CARGO_HTTP_PROXY",
        "GLOBAL_AGENT_HTTP_PROXY",
    ],
)
def test_other_programs_variables(name, write, monkeypatch):
    monkeypatch.setenv(name, AT)
    write(".curlrc", f"proxy = {URL}")
    assert [(proxy.label, proxy.origin) for proxy in proxies_in_effect([])] == [(URL, f"${name}")]


def test_the_versions_of_socks():
    schemes = ("socks", "socks4", "socks4a", "socks5h", "http")
    versions = [parse_proxy(f"{scheme}://{AT}", "").socks_versions for scheme in schemes]
    assert versions == [(5, 4), (4,), (4,), (5,), ()]


def test_the_dry_run_lists_it(write, dry_run):
    write(".curlrc", f"proxy = {URL}")
    assert URL in str(dry_run("--deny", f"{FAR4}:443"))


def test_a_proxy_is_not_asked_again_without_its_login(write, monkeypatch):
    monkeypatch.setenv("RSYNC_PROXY", AT)
    write(".curlrc", f"socks5 = ann:word@{AT}")
    assert labels() == [f"socks5://***@{AT}"]


def test_the_suites_seal_hides_the_machines_files(write):
    write(".curlrc", f"proxy = {URL}")
    with pytest.raises(seal.SealError, match="curlrc still in view"):
        seal.verify()
    script = """
import os
from lab import seal
if os.environ.pop("ONCE", None):
    seal.restart_inside()
seal.verify()
print(repr(open(".curlrc").read()))
"""
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "ONCE": "1"}
    assert subprocess.check_output([sys.executable, "-c", script], env=env, text=True) == "''\n"
    assert labels() == [URL]


def test_the_demo_does_not_learn_of_them(write):
    write(".curlrc", f"proxy = {URL}")
    done = run_step(f"rawprobe check --dry-run --deny {FAR4}", 0, "")
    assert (FAR4 in done.output, AT in done.output) == (True, False)
