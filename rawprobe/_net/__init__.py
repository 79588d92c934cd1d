"""Addresses, routes, DNS messages, the resolver and non-blocking streams."""
