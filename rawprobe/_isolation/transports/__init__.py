"""Transports send requests, and return replies as facts. None knows the judge or the report."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from ..._evidence.replies import Reply
from ..._evidence.requests import Request


class Transport(Protocol):
    def send(self, requests: Sequence[Request]) -> Iterable[tuple[Request, Reply]]:
        """Sends each, in order, and waits. One that gets no reply here counts as not sent."""
