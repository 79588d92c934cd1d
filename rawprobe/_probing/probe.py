"""Stored pickles name this module."""

from .._results.probe import Probe, Stats

__all__ = ["Probe", "Stats"]
