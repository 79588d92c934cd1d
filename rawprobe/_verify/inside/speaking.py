"""A whole request with a tag, on a connection that is open. Even a filter that ends TLS itself
passes the tag on, if it passes anything."""

import contextlib

from ..._isolation.transports.openers import http_request, read_reply
from ..._net.streams import Exchange, Stream
from .senders import TLS_PORTS


def speak(stream: Stream, name: str, port: int, tag: str) -> Exchange[bool]:
    """Whether a page came back."""
    try:
        with contextlib.suppress(ImportError):
            if port in TLS_PORTS and not (yield from stream.start_tls(name, verify=False)):
                return False
        yield from stream.send(http_request("GET", f"/{tag}", name, port, "Connection: close"))
        return 0 < (yield from read_reply(stream, name)).status < 400
    except OSError:
        return False
