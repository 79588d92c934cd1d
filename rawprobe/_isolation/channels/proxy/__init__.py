"""Explicit proxies as a way out: HTTP CONNECT, plain HTTP, and SOCKS5 over TCP and UDP."""

from .channel import ProxyChannel
from .replies import judge_page

__all__ = ["ProxyChannel", "judge_page"]
