# cython: language_level=3, binding=False, auto_pickle=False, autotestdict=False, cdivision=True
# cython: freethreading_compatible=True
"""Converts between Python and the C engine, owns the memory, and releases the GIL."""

import os

cimport cython
from cpython.bytes cimport PyBytes_AsString, PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from native_api cimport *

MAX_PROBES = RP_MAX_PROBES
MAX_LANES = RP_MAX_LANES
MAX_WORKERS = RP_MAX_WORKERS
TOKEN_BYTES = RP_ECHO_TOKEN
STEADY_PAYLOAD = RP_STEADY_PAYLOAD
MAX_UNRESOLVED = RP_MAX_UNRESOLVED


cdef void *allocate(size_t size) except NULL:
    cdef void *memory = calloc(1, size + 1)
    if memory == NULL:
        raise MemoryError
    return memory


cdef void *copy_array(bytes data, size_t item_size) except NULL:
    if len(data) % item_size:
        raise ValueError("the buffer does not hold whole items")
    return memcpy(allocate(len(data)), PyBytes_AsString(data), len(data))


cdef int copy_field(void *field, size_t size, bytes data) except -1:
    if <size_t>len(data) > size:
        raise ValueError("the value does not fit its field")
    memcpy(field, PyBytes_AsString(data), len(data))
    return 0


cdef bytes address_bytes(const uint8_t *address):
    return PyBytes_FromStringAndSize(<const char *>address, RP_ADDRESS_BYTES)


cdef int raise_for(int result) except -1:
    if result < 0:
        raise OSError(-result, os.strerror(-result))
    return 0


include "table.pxi"
include "lines.pxi"
include "address_list.pxi"
include "config.pxi"
include "engine.pxi"
include "hub.pxi"
include "call.pxi"
include "single.pxi"
include "monitor.pxi"
