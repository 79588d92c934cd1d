"""Policies, the evidence gathered for them, and verdicts."""
