"""Asks a nameserver directly, without the C library: many questions at once on one socket."""

import contextlib
import os
import select
import socket
import time
from collections.abc import Collection
from typing import NamedTuple

from . import dns
from .addresses import SOCKET_FAMILY, Address
from .payloads import DNS_PORT
from .steps import Wait
from .streams import Exchange, Stream

_SENDS = 3
_IDS = 1 << 16
# The replies to this many fit in a socket's buffer while nothing reads it.
_MAX_SENT_AHEAD = 96
_MAX_DATAGRAM = 4096


class Question(NamedTuple):
    name: str
    record_type: int


class NoAnswer(OSError):
    """What came is no DNS answer to any of our questions."""


class Nameserver:
    """A question has `seconds` from its first send, and is sent again while it is unanswered.

    `spacing` is the least time between two sends.
    """

    def __init__(
        self, address: Address, seconds: float, resend_after: float, spacing: float
    ) -> None:
        self.address = address
        self.answers: dict[Question, dns.Message] = {}
        self.error: OSError | None = None
        """What ended the asking. It stands for every answer that is missing."""
        self._seconds, self._resend_after, self._spacing = seconds, resend_after, spacing
        self._socket: socket.socket | None = None
        self._first_id = int.from_bytes(os.urandom(2))
        self._by_id: dict[int, Question] = {}
        self._sent: dict[Question, tuple[bytes, float]] = {}

    def close(self) -> None:
        if self._socket:
            self._socket.close()

    def was_asked(self, question: Question) -> bool:
        return question in self._sent

    def _connected(self) -> socket.socket:
        if self._socket is None:
            self._socket = socket.socket(SOCKET_FAMILY[self.address.family], socket.SOCK_DGRAM)
            self._socket.setblocking(False)
            self._socket.connect(self.address.socket_address(DNS_PORT))
        return self._socket

    def _send(self, question: Question) -> None:
        if question not in self._sent:
            if len(self._sent) == _IDS:
                return
            number = (self._first_id + len(self._sent)) % _IDS
            self._by_id[number] = question
            self._sent[question] = number.to_bytes(2) + dns.query(*question)[2:], time.monotonic()
        self._connected().send(self._sent[question][0])

    def _note(self, data: bytes) -> None:
        message = dns.parse(data)
        if message is None or not message.is_response or message.id not in self._by_id:
            raise NoAnswer
        question = self._by_id[message.id]
        known = self.answers.get(question)
        # The refusal of one send must not hide the records that another got.
        if not (known and known.has_records):
            self.answers[question] = message

    def _receive(self, until: float, awaited: Collection[Question] = ()) -> Exchange[None]:
        """Ends early once all that is awaited has come."""
        missing, connection = list(awaited), self._connected()
        while (yield Wait(connection.fileno(), select.POLLIN, until)):
            with contextlib.suppress(BlockingIOError):
                self._note(connection.recv(_MAX_DATAGRAM))
            while missing and missing[-1] in self.answers:
                missing.pop()
            if awaited and not missing:
                return

    def _over_tcp(self, question: Question) -> Exchange[None]:
        query = self._sent[question][0]
        with contextlib.suppress(OSError), Stream(self._seconds) as stream:
            yield from stream.connect(self.address, DNS_PORT)
            yield from stream.send(len(query).to_bytes(2) + query)
            length = int.from_bytes((yield from stream.receive_exactly(2)))
            self._note((yield from stream.receive_exactly(length)))

    def send_ahead(self, questions: list[Question]) -> None:
        """Does not wait, so that their time runs while other work is done."""
        try:
            for question in questions[:_MAX_SENT_AHEAD]:
                self._send(question)
        except OSError as error:
            self.error = error

    def _missing(self, questions: list[Question]) -> list[Question]:
        return [question for question in questions if question not in self.answers]

    def _ask(self, questions: list[Question]) -> Exchange[None]:
        for turn in range(_SENDS):
            for question in questions:
                if question not in self.answers and (turn or question not in self._sent):
                    self._send(question)
                    yield from self._receive(time.monotonic() + self._spacing)
            if not (missing := list(filter(self.was_asked, self._missing(questions)))):
                return
            began = max(self._sent[question][1] for question in missing)
            until = (time.monotonic() if turn else began) + self._resend_after
            is_last = turn == _SENDS - 1
            yield from self._receive(max(until, began + self._seconds * is_last), missing)

    def ask(self, questions: list[Question]) -> Exchange[None]:
        """Fills `answers`. One that came empty and truncated is asked for again over TCP."""
        if self.error or not questions:
            return
        try:
            yield from self._ask(questions)
        except OSError as error:
            self.error = error
        give_up = time.monotonic() + self._seconds
        for question in questions:
            message = self.answers.get(question)
            is_cut = message and message.is_truncated and not message.has_records
            if is_cut and time.monotonic() < give_up:
                yield from self._over_tcp(question)
