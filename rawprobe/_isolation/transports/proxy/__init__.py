"""Explicit proxies: HTTP CONNECT, plain HTTP, SOCKS4, and SOCKS5 over TCP and UDP."""
