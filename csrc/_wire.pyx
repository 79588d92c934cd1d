# cython: language_level=3, binding=False, auto_pickle=False, autotestdict=False, cdivision=True
# cython: freethreading_compatible=True
"""Packets as objects, over the engine's own readers and checksums."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport uint8_t, uint16_t, uint64_t

cdef extern from "checksum.h" nogil:
    ctypedef enum rp_checksum_path:
        RP_CHECKSUM_PORTABLE
    rp_checksum_path rp_checksum_best_path()
    const char *rp_checksum_path_name(rp_checksum_path path)
    uint64_t rp_checksum_add_with(rp_checksum_path path, uint64_t sum, const uint8_t *data, size_t length)
    uint16_t rp_checksum_finish(uint64_t sum)

cdef rp_checksum_path best_path = rp_checksum_best_path()
CHECKSUM_PATH = rp_checksum_path_name(best_path).decode("ascii")


cdef int checksum_by(rp_checksum_path path, data) except -1:
    cdef Py_buffer view
    PyObject_GetBuffer(data, &view, PyBUF_SIMPLE)
    cdef uint64_t total = rp_checksum_add_with(path, 0, <const uint8_t *>view.buf, view.len)
    PyBuffer_Release(&view)
    return rp_checksum_finish(total)


def checksum(data, /):
    """The Internet checksum (RFC 1071), as the integer that goes on the wire big-endian."""
    return checksum_by(best_path, data)


def portable_checksum(data, /):
    return checksum_by(RP_CHECKSUM_PORTABLE, data)
