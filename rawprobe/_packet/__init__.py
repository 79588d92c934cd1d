"""Packets as objects, behind rawprobe.packet, and the inputs of `rawprobe decode`."""
