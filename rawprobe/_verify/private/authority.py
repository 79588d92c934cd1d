"""A throwaway certificate authority, so that a proxy that ends TLS can connect onward.

The standard library cannot sign, so this has ECDSA on P-256 (FIPS 186-5) and a little DER. It is
not hardened against timing: its keys last one run, and nothing outside the private internet
trusts them.
"""

import base64
import contextlib
import hashlib
import os
import ssl
import textwrap
import time
from collections.abc import Iterator
from functools import cache

from ..._net.addresses import Address

_PRIME = 2**256 - 2**224 + 2**192 + 2**96 - 1
_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
_BASE = (
    0x6B17D1F2E12C4247F8BCE6E563A440F277037D812DEB33A0F4A13945D898C296,
    0x4FE342E2FE1A7F9B8EE7EB4A7C0F9E162BCE33576B315ECECBB6406837BF51F5,
)
_BOOLEAN, _INTEGER, _BITS, _OCTETS, _OID, _TEXT, _TIME = 1, 2, 3, 4, 6, 0x0C, 0x17
_SEQUENCE, _SET, _TAGGED, _EXPLICIT = 0x30, 0x31, 0x80, 0xA0
_DNS_NAME, _IP_ADDRESS = _TAGGED | 2, _TAGGED | 7
_OIDS = {
    "EC key": "2a8648ce3d0201",
    "P-256": "2a8648ce3d030107",
    "ECDSA with SHA-256": "2a8648ce3d040302",
    "common name": "550403",
    "key ID": "551d0e",
    "key usage": "551d0f",
    "other names": "551d11",
    "constraints": "551d13",
    "issuer's key ID": "551d23",
}
_SIGNS_CERTIFICATES = b"\x01\x06"
_DAY = 86400

_Point = tuple[int, int]


def _add(a: _Point, b: _Point) -> _Point:
    rise, run = (3 * a[0] ** 2 - 3, 2 * a[1]) if a == b else (b[1] - a[1], b[0] - a[0])
    slope = rise * pow(run, -1, _PRIME) % _PRIME
    x = (slope**2 - a[0] - b[0]) % _PRIME
    return x, (slope * (a[0] - x) - a[1]) % _PRIME


@cache
def _doubled(times: int) -> _Point:
    return _add(_doubled(times - 1), _doubled(times - 1)) if times else _BASE


def _new_key() -> tuple[int, _Point]:
    secret = int.from_bytes(os.urandom(40)) % (_ORDER - 1) + 1
    point, *others = (_doubled(bit) for bit in range(256) if secret >> bit & 1)
    for other in others:
        point = _add(point, other)
    return secret, point


def _der(kind: int, *parts: bytes) -> bytes:
    body = b"".join(parts)
    size = len(body).to_bytes(max(1, (len(body).bit_length() + 7) // 8))
    return bytes([kind, 0x80 | len(size)] if len(body) > 0x7F else [kind]) + size + body


def _integer(value: int) -> bytes:
    return _der(_INTEGER, value.to_bytes(value.bit_length() // 8 + 1))


def _oid(name: str) -> bytes:
    return _der(_OID, bytes.fromhex(_OIDS[name]))


def _name(text: str) -> bytes:
    part = _der(_SEQUENCE, _oid("common name"), _der(_TEXT, text.encode()))
    return _der(_SEQUENCE, _der(_SET, part))


def _public_key(point: _Point) -> bytes:
    return _der(_BITS, b"\0\4", *(each.to_bytes(32) for each in point))


def _extension(name: str, value: bytes, is_critical: bool = False) -> bytes:
    critical = _der(_BOOLEAN, b"\xff") * is_critical
    return _der(_SEQUENCE, _oid(name), critical, _der(_OCTETS, value))


def _moment(days_from_now: int) -> bytes:
    when = time.gmtime(time.time() + days_from_now * _DAY)
    return _der(_TIME, time.strftime("%y%m%d%H%M%SZ", when).encode())


def _pem(label: str, der: bytes) -> str:
    lines = textwrap.wrap(base64.b64encode(der).decode(), 64)
    return "\n".join([f"-----BEGIN {label}-----", *lines, f"-----END {label}-----\n"])


@contextlib.contextmanager
def _piped(text: str) -> Iterator[str]:
    """A path that gives a short text once. `ssl` reads only files, no folder need be writable, and
    Pythons that are built for an old C library have no `memfd_create`."""
    reader, writer = os.pipe()
    with open(reader, "rb"):
        with open(writer, "w") as file:
            file.write(text)
        yield f"/proc/self/fd/{reader}"


class Authority:
    def __init__(self) -> None:
        self._secret, point = _new_key()
        self._key_id = os.urandom(20)
        self._name = _name(f"rawprobe's private internet {self._key_id[:4].hex()}")
        self._server_secret, self._server_point = _new_key()
        self.certificate = self._issue(
            self._name,
            point,
            _extension("constraints", _der(_SEQUENCE, _der(_BOOLEAN, b"\xff")), True),
            _extension("key usage", _der(_BITS, _SIGNS_CERTIFICATES), True),
            _extension("key ID", _der(_OCTETS, self._key_id)),
        )

    def _sign(self, message: bytes) -> bytes:
        nonce, (x, _) = _new_key()
        digest, r = int.from_bytes(hashlib.sha256(message).digest()), x % _ORDER
        s = pow(nonce, -1, _ORDER) * (digest + r * self._secret) % _ORDER
        return _der(_BITS, b"\0", _der(_SEQUENCE, _integer(r), _integer(s)))

    def _issue(self, subject: bytes, point: _Point, *extensions: bytes) -> str:
        algorithm = _der(_SEQUENCE, _oid("ECDSA with SHA-256"))
        body = _der(
            _SEQUENCE,
            _der(_EXPLICIT, _integer(2)),
            _integer(int.from_bytes(os.urandom(16)) + 1),
            algorithm,
            self._name,
            _der(_SEQUENCE, _moment(-1), _moment(7)),
            subject,
            _der(_SEQUENCE, _der(_SEQUENCE, _oid("EC key"), _oid("P-256")), _public_key(point)),
            _der(_EXPLICIT | 3, _der(_SEQUENCE, *extensions)),
        )
        return _pem("CERTIFICATE", _der(_SEQUENCE, body, algorithm, self._sign(body)))

    def server(self, name: str, address: Address) -> ssl.SSLContext:
        """For the host with this address and this name, which may be empty."""
        names = _der(_DNS_NAME, name.encode()) * bool(name), _der(_IP_ADDRESS, address.packed)
        certificate = self._issue(
            _name((name or address.host)[-64:]),
            self._server_point,
            _extension("other names", _der(_SEQUENCE, *names)),
            _extension("issuer's key ID", _der(_SEQUENCE, _der(_TAGGED, self._key_id))),
        )
        secret = _der(_OCTETS, self._server_secret.to_bytes(32))
        key = _der(_SEQUENCE, _integer(1), secret, _der(_EXPLICIT, _oid("P-256")))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with _piped(certificate) as public, _piped(_pem("EC PRIVATE KEY", key)) as private:
            context.load_cert_chain(public, private)
        return context
