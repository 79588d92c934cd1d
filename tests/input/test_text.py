"""Text from outside stays plain when it is shown."""

import pytest

from rawprobe._text import abridged, printable, quoted


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("b\u00fccher", "b\u00fccher"),
        ("a\x1b[2J\r\nb", r"a\x1b[2J\r\nb"),
        ("\u202eab\x9b\udc80", r"\u202eab\x9b\udc80"),
        ("a\u00a0b\u200dc\n", "a\u00a0b\u200dc\\n"),
    ],
    ids=["letters", "terminal codes", "invisible", "spaces and joiners"],
)
def test_printable(text, shown):
    assert printable(text) == shown


def test_a_long_value_is_cut_short():
    assert quoted("x" * 1000) == f"'{'x' * 75}...'"


def test_a_long_list_says_how_much_is_left_out():
    assert [abridged("abcd", most) for most in (4, 3)] == ["a, b, c, d", "a, b and 2 more"]
