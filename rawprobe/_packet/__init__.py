"""Packets as objects, behind rawprobe.packet."""
