"""Tracing a path, and finding its MTU."""
