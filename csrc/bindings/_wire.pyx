# cython: language_level=3, binding=False, auto_pickle=False, autotestdict=False, cdivision=True
# cython: freethreading_compatible=True
"""The fast half of rawprobe.packet, over the engine's own readers and checksums.

Nothing here changes once it is made, so threads may share it. Names, text and the wording of
errors belong to the subclasses in rawprobe._packet.
"""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_FillInfo, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AsString, PyBytes_FromStringAndSize
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject, PyTypeObject
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy
from wire_api cimport *

cdef extern from "Python.h":
    enum: Py_tp_new
    void *PyType_GetSlot(PyTypeObject *cls, int slot)

cdef rp_checksum_path best_path = rp_checksum_best_path()
CHECKSUM_PATH = rp_checksum_path_name(best_path).decode("ascii")
MAX_LAYERS = RP_MAX_LAYERS
STATUSES = {
    RP_WIRE_SHORT: "short",
    RP_WIRE_SHORT_OPTIONS: "short_options",
    RP_WIRE_BAD_VERSION: "bad_version",
    RP_WIRE_BAD_HEADER_LENGTH: "bad_header_length",
    RP_WIRE_BAD_LENGTH: "bad_length",
    RP_WIRE_TOO_DEEP: "too_deep",
}
SUM_STATES = {
    RP_SUM_RIGHT: "right", RP_SUM_WRONG: "wrong", RP_SUM_ABSENT: "absent", RP_SUM_UNCHECKED: "unchecked"
}
DERIVED = {
    "header_length": RP_DERIVED_HEADER_LENGTH,
    "length": RP_DERIVED_LENGTH,
    "next": RP_DERIVED_NEXT,
    "checksum": RP_DERIVED_CHECKSUM,
    "segments_left": RP_DERIVED_SEGMENTS_LEFT,
    "last_entry": RP_DERIVED_LAST_ENTRY,
    "quote_length": RP_DERIVED_QUOTE_LENGTH,
    "filler": RP_DERIVED_FILLER,
}


cdef inline const uint8_t *start_of(bytes data) except NULL:
    return <const uint8_t *>PyBytes_AsString(data)


cdef inline bytes copied(const uint8_t *start, size_t length):
    return PyBytes_FromStringAndSize(<const char *>start, length)


cdef int checksum_by(rp_checksum_path path, data) except -1:
    cdef Py_buffer view
    PyObject_GetBuffer(data, &view, PyBUF_SIMPLE)
    cdef uint64_t total = rp_checksum_add_with(path, 0, <const uint8_t *>view.buf, view.len)
    PyBuffer_Release(&view)
    return rp_checksum_finish(total)


def checksum(data, /):
    """checksum(data, /)
--

The Internet checksum (RFC 1071), as the integer that goes on the wire big-endian."""
    return checksum_by(best_path, data)


def portable_checksum(data, /):
    return checksum_by(RP_CHECKSUM_PORTABLE, data)


def read_option(bytes data not None, size_t at, bint is_ipv6, /):
    """The kind, value and size of the option at an offset, or None."""
    cdef rp_option option
    cdef size_t length = len(data), size = 0
    if at < length and is_ipv6:
        size = rp_ipv6_option_read(start_of(data) + at, length - at, &option)
    elif at < length:
        size = rp_option_read(start_of(data) + at, length - at, &option)
    return (option.kind, copied(option.value, option.value_length), size) if size else None


def read_icmp_objects(bytes structure not None, /):
    """The class, type and value of each object in an extension structure."""
    cdef rp_icmp_object found
    cdef size_t at = RP_ICMP_EXTENSION_HEADER, length = len(structure), size
    objects = []
    while at < length:
        size = rp_icmp_object_read(start_of(structure) + at, length - at, &found)
        if not size:
            break
        objects.append((found.class_number, found.type, copied(found.value, found.value_length)))
        at += size
    return objects


include "wire_bits.pxi"
include "wire_stacked.pxi"
