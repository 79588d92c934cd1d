"""Targets, options and results around the native engine."""
