"""Keeps logins out of text that other programs and files supply."""

import re

# Passwords hold "/", "#", "@" and spaces unescaped more often than they should.
_IN_URL = re.compile(r"(?<=://)(?:(?!://).)*@")
_WITHOUT_SCHEME = re.compile(r"(?<![^\s=\"'])[^\s=:\"']+:(?!//)\S*@")


def without_logins(text: str) -> str:
    """Each `user:password@` becomes `***@`. In doubt, too much is hidden."""
    return _WITHOUT_SCHEME.sub("***@", _IN_URL.sub("***@", text))
