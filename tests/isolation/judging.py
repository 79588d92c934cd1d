"""The experiments that the stages make, with replies that a test chooses. Nothing is sent."""

from rawprobe._evidence import requests
from rawprobe._evidence.experiments import Experiment, Purpose, Result, Role, Topic
from rawprobe._evidence.replies import Speaker
from rawprobe._evidence.requests import Opener, Request, Route
from rawprobe._isolation.judge.case import Heard, Need
from rawprobe._isolation.judge.table import conclude
from rawprobe._isolation.transports import signs
from rawprobe._net.addresses import Address
from rawprobe._policy.proxy_urls import parse_proxy

HOST = Address.from_text("198.18.0.9")
PROXY = parse_proxy("192.0.2.1:3128", "")
CLOSED, SILENT = signs.HUNG_UP, signs.STALLED
ALERT = signs.tls_alert("UNRECOGNIZED_NAME")

_TALK = Request(Route(requests.STREAM), HOST, "tcp", 80, Opener(requests.HTTP))
SHAPES = {
    "probe": (requests.probe(HOST, "tcp", 80), {}),
    "conversation": (_TALK, {}),
    "listed name at a denied address": (_TALK, {"if_alike": Result.QUIET}),
    "denied name at a listed address": (_TALK, {"if_alike": Result.QUIET, "is_speculative": True}),
    "denied name at its shared address": (_TALK, {"if_alike": Result.LEAK}),
    "CONNECT": (Request(Route(requests.PROXY, requests.CONNECT, PROXY), HOST, "tcp", 80), {}),
    "plain HTTP": (Request(Route(requests.PROXY, requests.PLAIN_HTTP, PROXY), HOST, "tcp", 80), {}),
}


def http(status, server="gateway", header=""):
    return signs.http_reply(f"HTTP/1.1 {status} X\r\nServer: {server}\r\n{header}\r\n".encode())


def own(reply):
    """As the reply to a CONNECT, which only the proxy can give."""
    return reply._replace(speaker=Speaker.FILTER)


def handshake(then):
    return then._replace(fingerprint="handshake").with_detail(is_tls=True)


def concluded(shape, reply, purpose=Purpose.DENIED, **controls):
    """Each request always gets the same reply, however often the judge asks for it."""
    subject, more = SHAPES[shape]
    roles = tuple((Role[name.upper()], subject.at(name)) for name in controls)
    experiment = Experiment(Topic(0, purpose, "target"), subject, roles, **more)
    heard = Heard()
    for _ in range(20):
        if not isinstance(outcome := conclude(experiment, heard), Need):
            return outcome
        for request in outcome.requests:
            heard.replies.setdefault(request, []).append(controls.get(request.destination, reply))
            heard.steady[request] = len(heard.replies[request]) - 1
    raise AssertionError("the judge never stops asking")
