"""Starts rawprobe through a launcher, copying it in if need be."""
