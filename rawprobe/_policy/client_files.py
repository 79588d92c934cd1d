"""The proxies that the files of curl, wget, git, pip, npm and apt name. Nothing is run.

A setting counts even where another overrides it, since any program could use that proxy.
"""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from .._text import MEBIBYTE, printable

IGNORE_FILES = "RAWPROBE_IGNORE_CLIENT_FILES"
"""Set by the demo, whose checks must not ask the proxies of the machine that it runs on."""
_MAX_FILES = 256
_INCLUDE = "include"
_NO_PROXY = ("", "false", "null", "none", "direct")
_CURL_SCHEMES = {
    **dict.fromkeys(("proxy", "proxy1.0", "x"), "http"),
    **dict.fromkeys(("socks4", "preproxy"), "socks4"),
    "socks4a": "socks4a",
    "socks5": "socks5",
    "socks5-hostname": "socks5h",
}
_CURL_LINE = (
    r"(?m)^[ \t]*+(?:-(?P<short>[xUK])[ \t]*+|(?:--)?(?P<long>[\w.-]++)[ \t=:]++)"
    r'(?:"(?P<quoted>(?:[^"\\\n]|\\.)*+)|(?P<bare>\S++))'
)
_GIT_TOKEN = (
    r'\[(?P<section>[\w.-]++)(?:[ \t]++"(?:[^"\\\n]|\\.)*+")?\]|[#;].*'
    r'|(?P<key>[\w-]++)(?:[ \t]*+=(?P<value>(?:"(?:[^"\\\n]|\\(?s:.))*+"|\\(?s:.)|[^"\\\n#;])*+))?'
)
_APT_TOKEN = (
    r'#include[ \t]++"(?P<file>[^"\n]*+)"|(?://|#).*|/\*(?s:.*?)(?:\*/|\Z)'
    r'|"(?P<quoted>[^"\n]*+)"|(?P<mark>[{};])|(?P<word>[^\s{};"]++)'
)

_Found = Iterator[tuple[str, str, int]]
"""What a value is (a part of the login, a file to include, or else the scheme of a proxy that
states none), the value, and where it stands in the text."""


class NamedProxy(NamedTuple):
    url: str
    path: str
    line: int

    @property
    def origin(self) -> str:
        return f"{printable(self.path)}, line {self.line}"


def _curl(text: str) -> _Found:
    for found in re.finditer(_CURL_LINE, text):
        option = found["short"] or found["long"].lower()
        value = found["bare"] or re.sub(r"\\(.)", r"\1", found["quoted"])
        if option in _CURL_SCHEMES:
            yield _CURL_SCHEMES[option], value, found.start()
        elif option in ("proxy-user", "U"):
            yield "user", value, found.start()
        elif option in ("config", "K"):
            yield _INCLUDE, os.path.abspath(value), found.start()


def _wget(text: str) -> _Found:
    roles = {"proxyuser": "user", "proxypassword": "password", "proxypasswd": "password"}
    for found in re.finditer(r"(?m)^[ \t]*+([\w-]++)[ \t]*+=(.*)", text):
        command, value = re.sub("[-_]", "", found[1].lower()), found[2].strip()
        if command in ("httpproxy", "httpsproxy", "ftpproxy"):
            yield "http", value.strip("\"'"), found.start()
        elif command in roles:
            yield roles[command], value.replace("%", "%25"), found.start()


def _git(text: str) -> _Found:
    section = ""
    for found in re.finditer(_GIT_TOKEN, text):
        section = (found["section"] or section).lower().partition(".")[0]
        key = section, (found["key"] or "").lower()
        value = re.sub(r'\\\n|"|\\(.)', r"\1", found["value"] or "").strip()
        if key in (("http", "proxy"), ("https", "proxy"), ("remote", "proxy")):
            yield "http", value, found.start()
        elif key in (("include", "path"), ("includeif", "path")):
            yield _INCLUDE, os.path.expanduser(value), found.start()


def _pip(text: str) -> _Found:
    for found in re.finditer(r"(?mi)^[ \t]*+(?:--)?proxy[ \t]*+[=:](.*)", text):
        yield "http", found[1].strip(), found.start()


def _npm_as_written(text: str) -> _Found:
    line = r"""(?m)^[ \t]*+(?:https?[-_])?proxy[ \t]*+=[ \t]*+(?:(["'])(.*)\1|([^;#\n]*+))"""
    for found in re.finditer(line, text):
        yield "http", (found[2] or found[3] or "").strip(), found.start()


def _npm(text: str) -> _Found:
    for role, value, at in _npm_as_written(text):
        yield role, re.sub(r"\$\{(\w+)\??\}", lambda name: os.environ.get(name[1], ""), value), at


def _apt(text: str) -> _Found:
    scopes, words = list[str](), list[str]()
    for found in re.finditer(_APT_TOKEN, text):
        if found["file"]:
            yield _INCLUDE, found["file"], found.start()
        elif not found["mark"]:
            words += filter(None, [found["word"] or found["quoted"]])
        elif found["mark"] == "{":
            scopes, words = [*scopes[:8], "".join(words[:1])], []
        else:
            key = "::".join([*scopes, *words[:1]])
            if len(words) == 2 and re.match("(?i)Acquire::(?:https?|ftp)::Proxy(?:::|$)", key):
                yield "http", words[1], found.start()
            scopes, words = scopes[:-1] if found["mark"] == "}" else scopes, []


def _paths(*patterns: str) -> list[str]:
    """Without those that need a variable which is not set."""
    paths = []
    for pattern in patterns:
        first, slash, rest = pattern.partition("/")
        start = os.environ.get(first[1:]) if first.startswith("$") else os.path.expanduser(first)
        if start or not first:
            paths.append(f"{start}{slash}{rest}")
    return paths


def _project(*marks: str) -> str:
    """The nearest folder, from the working directory up, that holds one of the marks."""
    folder = "."
    while not any(os.path.exists(os.path.join(folder, mark)) for mark in marks):
        parent = os.path.join(folder, "..")
        if not os.path.isdir(parent) or os.path.samefile(folder, parent):
            return "."
        folder = parent
    return folder


def _text(path: str) -> str:
    """Empty if it cannot be read, as it is for the client. A pipe would never end."""
    try:
        if os.path.isfile(path):
            with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
                return file.read(MEBIBYTE)
    except OSError:
        pass
    return ""


def _repository_files() -> list[str]:
    """In a submodule or a worktree, .git is a file that says where the repository is."""
    project = _project(".git")
    link = _text(f"{project}/.git").removeprefix("gitdir:").strip()
    folder = os.path.join(project, link or ".git")
    return [os.path.join(folder, _text(f"{folder}/commondir").strip(), "config")]


def _apt_parts(folder: str = "/etc/apt/apt.conf.d") -> list[str]:
    names = sorted(os.listdir(folder)) if os.access(f"{folder}/.", os.R_OK) else []
    return [f"{folder}/{name}" for name in names if re.fullmatch(r"[\w:-]+|[\w:.-]+\.conf", name)]


def _clients() -> Iterator[tuple[Callable[[str], _Found], list[str]]]:
    """The reader of each client's syntax, and its files."""
    own = _paths("$CURL_HOME/.curlrc", "$CURL_HOME/.config/curlrc", "~/.curlrc", "~/.config/curlrc")
    yield _curl, own + _paths("$XDG_CONFIG_HOME/curlrc", "$XDG_CONFIG_HOME/.curlrc")

    system = _paths("/etc/wgetrc", "/usr/local/etc/wgetrc", "$SYSTEM_WGETRC")
    yield _wget, system + _paths("~/.wgetrc", "$WGETRC")

    system = _paths("/etc/gitconfig", "/usr/local/etc/gitconfig", "$GIT_CONFIG_SYSTEM")
    own = _paths("~/.gitconfig", "~/.config/git/config", "$XDG_CONFIG_HOME/git/config")
    yield _git, system + own + _paths("$GIT_CONFIG_GLOBAL") + _repository_files()

    bases = ["/etc/xdg", *filter(None, os.environ.get("XDG_CONFIG_DIRS", "").split(":"))]
    bases += _paths("~/.config", "$XDG_CONFIG_HOME")
    bases += _paths("/Library/Application Support", "~/Library/Application Support")
    own = _paths("~/.pip/pip.conf", "$VIRTUAL_ENV/pip.conf", "$PIP_CONFIG_FILE")
    system = ["/etc/pip.conf", f"{sys.prefix}/pip.conf"]
    yield _pip, system + [f"{base}/pip/pip.conf" for base in bases] + own

    prefixes = ["", "/usr", "/usr/local", *_paths("$NPM_CONFIG_PREFIX", "$npm_config_prefix")]
    nodes = [f"{folder}/node" for folder in os.get_exec_path() if os.path.isfile(f"{folder}/node")]
    prefixes += [os.path.realpath(node).removesuffix("/bin/node") for node in nodes[:1]]
    variables = ["$npm_config_userconfig", "$npm_config_globalconfig"]
    own = _paths("~/.npmrc", *variables, *map(str.upper, variables))
    yield _npm, [f"{prefix}/etc/npmrc" for prefix in prefixes] + own
    # A checkout may be anyone's, and must not have our variables sent to a host of its choosing.
    yield _npm_as_written, [f"{_project('package.json', 'node_modules')}/.npmrc"]

    yield _apt, _paths("$APT_CONFIG", "/etc/apt/apt.conf") + _apt_parts()


def _may_matter(text: str) -> bool:
    """Most files need no parsing. Only curl has other words, and wget ignores - and _ in these."""
    letters = text.lower().replace("-", "").replace("_", "")
    return "proxy" in letters or "include" in letters


def _of_client(
    read: Callable[[str], _Found], paths: Iterable[str], seen: set[str]
) -> Iterator[NamedProxy]:
    waiting, login, proxies = list(paths), dict[str, str](), list[tuple[str, NamedProxy]]()
    while waiting and len(seen) < _MAX_FILES:
        path = waiting.pop(0)
        if not (text := _text(path)) or (real := os.path.realpath(path)) in seen:
            continue
        seen.add(real)
        line, counted = 1, 0
        for role, value, at in read(text) if read is _curl or _may_matter(text) else ():
            line, counted = line + text.count("\n", counted, at), at
            if role == _INCLUDE:
                waiting.append(os.path.join(os.path.dirname(path), value))
            elif role in ("user", "password"):
                login[role] = value
            elif value.lower() not in _NO_PROXY:
                proxies.append((role, NamedProxy(value, os.path.abspath(path), line)))
    user, password = login.get("user"), login.get("password")
    for default_scheme, proxy in proxies:
        scheme, _, rest = proxy.url.rpartition("://")
        if user and "@" not in rest:
            rest = f"{user}:{password}@{rest}" if password else f"{user}@{rest}"
        yield proxy._replace(url=f"{scheme or default_scheme}://{rest}")


def proxies_in_files() -> list[NamedProxy]:
    if os.environ.get(IGNORE_FILES):
        return []
    seen: set[str] = set()
    return [proxy for read, paths in _clients() for proxy in _of_client(read, paths, seen)]
