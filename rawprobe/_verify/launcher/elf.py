"""The little of the ELF format that sending a program takes."""

import struct
from collections.abc import Iterator

_LOADER = 3  # PT_INTERP
# By class: where the table of segments is and its shape, then a segment's type, offset and size.
_LAYOUTS = {1: ("=28xI10xHH", "=II8xI"), 2: ("=32xQ14xHH", "=I4xQ16xQ")}


def _segments(image: bytes) -> Iterator[tuple[int, int, int]]:
    header, entry = _LAYOUTS[image[4]]
    start, size, count = struct.unpack_from(header, image)
    return (struct.unpack_from(entry, image, start + size * index) for index in range(count))


def trimmed(image: bytes) -> bytes:
    """Without the debugging data at its end, which is often most of it. Other files stay whole."""
    if not image.startswith(b"\x7fELF"):
        return image
    return image[: max(offset + size for _, offset, size in _segments(image))]


def loader_of(image: bytes) -> bytes | None:
    """The path of its dynamic loader."""
    paths = (image[at : at + size] for kind, at, size in _segments(image) if kind == _LOADER)
    return next((path.rstrip(b"\0") for path in paths), None)
