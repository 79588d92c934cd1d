"""Hypothesis, set so that every run tries the same examples."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st


def examples(count):
    return settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )


def made_of(*pieces, most=12):
    """Text from pieces that a parser knows gets much further into it than random letters."""
    known = st.sampled_from(pieces)
    return st.lists(st.one_of(known, known, known, st.characters()), max_size=most).map("".join)
