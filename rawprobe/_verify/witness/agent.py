"""The program that `verify` starts where the witness is to stand. It obeys only its input."""

import contextlib
import os
import time

from ..._errors import RawprobeError
from ..._net.addresses import Address
from .. import places
from ..messages import Link, Message
from .capture import Capture
from .link import LinkCapture

# Where an ssh connection dies without a word, no end of input ever comes.
_FORGOTTEN_SECONDS = 3600
# Lets packets gather, so that one call reads many.
_NAP = 0.0005
_CALLS = ("send_test", "locate", "crossings", "addresses_of", "point_inward", "start_up_names")


def _namespace() -> int | None:
    with contextlib.suppress(OSError):
        return os.stat("/proc/self/ns/net").st_ino
    return None


def _open(job: Message) -> Capture | LinkCapture:
    """Each place's code is loaded only for it, since a run waits for the witness."""
    addresses = [Address.from_text(text) for text in job["addresses"]]
    if job["place"] == places.HOST:
        return Capture(addresses, job["zone"], job["is_remote"])
    if job["place"] == places.UPLINK:
        from .uplink import Uplink

        return Uplink(addresses)
    from ..private.far_side import FarSide

    return FarSide(addresses, job["listed"], job["ports"], map(Address.from_text, job["dead"]))


def stand(link: Link, job: Message) -> None:
    try:
        capture = _open(job)
    except places.Unavailable as error:
        link.send({"is": "listening", "unavailable": error.args})
        return
    last_order = time.monotonic()

    def obey() -> None:
        nonlocal last_order
        order, last_order = link.receive(), time.monotonic()
        if "call" not in order:
            heard = capture.take(order["token"], order["mark"])
            link.send({"is": "heard", "heard": heard, "sightings": capture.take_sightings()})
        elif order["call"] in _CALLS:
            link.send({"is": "done", "result": getattr(capture, order["call"])(*order["with"])})
        else:
            raise RawprobeError("it was given an order that it does not know")

    capture.watch(link, obey)
    link.send({"is": "listening", "namespace": _namespace(), **capture.describe()})
    with contextlib.closing(capture):
        while time.monotonic() < last_order + _FORGOTTEN_SECONDS:
            if capture.serve(1.0) and job["place"] != places.PRIVATE:
                time.sleep(_NAP)
