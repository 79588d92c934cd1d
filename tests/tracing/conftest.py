"""Traces start from the sandbox. TCP is traced by SYNs and, as without privilege, by connects."""

import pytest
from lab import Lab
from tracing.chain import AMPLE, V4, V6, Chain

import rawprobe
from rawprobe._trace.prober import Prober


@pytest.fixture
def chain(lab):
    chain = Chain(lab)
    with chain.sandbox.entered():
        yield chain


@pytest.fixture(scope="module")
def _built_once():
    with Lab() as lab:
        yield Chain(lab)


@pytest.fixture
def plain_chain(_built_once):
    """For tests that change nothing on it."""
    with _built_once.sandbox.entered():
        yield _built_once


@pytest.fixture(params=[V4, V6], ids=["ipv4", "ipv6"])
def way(request):
    return request.param


@pytest.fixture
def traces(monkeypatch):
    """Yields the name and the trace of each method in turn, so that they can share test hosts."""

    def each(target, methods=("icmp", "udp", "syn", "connect"), **options):
        for method in methods:
            with monkeypatch.context() as patch:
                if method == "connect":
                    patch.setattr(
                        Prober, "choose_method", lambda self: setattr(self, "method", "tcp")
                    )
                protocol = method if method in ("icmp", "udp") else "tcp"
                yield method, rawprobe.trace(target, protocol, **{"timeout": AMPLE, **options})

    return each
