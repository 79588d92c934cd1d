"""Stored pickles name this module."""

from .._results.path import Hop, Label, Trace

__all__ = ["Hop", "Label", "Trace"]
