"""Stored pickles name this module."""

from .._results.outcome import Outcome

__all__ = ["Outcome"]
