"""Telling a target's answer from that of a middlebox."""
