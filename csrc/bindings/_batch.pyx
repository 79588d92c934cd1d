# cython: language_level=3, binding=False, auto_pickle=False, autotestdict=False, cdivision=True
# cython: freethreading_compatible=True
"""The per-packet work of `RawSocket`. Nothing here waits, and no object serves two threads at once:
the caller's locks see to that."""

import os

from cpython.buffer cimport PyObject_CheckBuffer
from cpython.bytes cimport PyBytes_AsString, PyBytes_FromStringAndSize
from libc.errno cimport EAGAIN, EINTR
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset, strlen

from ._errors import OptionError, TargetError
from ._wire import checksum

cdef extern from "Python.h":
    const char *PyUnicode_AsUTF8AndSize(object text, Py_ssize_t *size) except NULL

cdef extern from "<sys/socket.h>" nogil:
    enum: AF_INET, AF_INET6

cdef extern from "<arpa/inet.h>" nogil:
    enum: INET6_ADDRSTRLEN
    int inet_pton(int family, const char *text, void *packed)
    const char *inet_ntop(int family, const void *packed, char *text, uint32_t size)

cdef extern from "wire/wire.h" nogil:
    enum: RP_IPV4_HEADER, RP_IPV6_HEADER, RP_ICMP_HEADER, RP_NEXT_ICMP, RP_NEXT_UDP
    uint16_t rp_load16(const uint8_t *at)
    void rp_store16(uint8_t *at, uint32_t value)

cdef extern from "platform/sys.h" nogil:
    enum: RP_IPV4, RP_IPV6, RP_IPV4_OFFSET, RP_SEND_BATCH, RP_RECEIVE_BATCH
    ctypedef enum rp_socket_type:
        RP_RAW_SOCKET
    ctypedef struct rp_sys:
        pass
    ctypedef struct rp_address:
        uint8_t bytes[16]
        uint32_t zone, family
    ctypedef struct rp_socket:
        int descriptor
        rp_socket_type type
        uint32_t family
    ctypedef struct rp_outgoing:
        rp_address address
        const uint8_t *data
        size_t length
    ctypedef struct rp_incoming:
        rp_address address
        uint8_t *data
        size_t length
        bint is_truncated
        int64_t wall_time
        uint8_t ttl
        int error
    ctypedef struct rp_backlog:
        uint32_t drops

    int rp_sys_send(rp_sys *sys, const rp_socket *socket, const rp_outgoing *messages, int count)
    int rp_sys_receive(rp_sys *sys, int descriptor, bint errors, rp_incoming *messages, int count,
                       size_t capacity)
    int rp_sys_backlog(rp_sys *sys, int descriptor, rp_backlog *backlog)

# Offsets in IP headers.
cdef enum:
    LENGTH_AT = 2
    FRAGMENT_AT = 6
    TTL_AT = 8
    PROTOCOL_AT = 9
    IPV4_DESTINATION_AT = 16
    IPV6_DESTINATION_AT = 24


cdef inline uint8_t *bytes_of(bytes data) except NULL:
    return <uint8_t *>PyBytes_AsString(data)


cdef bytes writable_copy(bytes data):
    cdef bytes copy = PyBytes_FromStringAndSize(NULL, len(data))
    memcpy(bytes_of(copy), bytes_of(data), len(data))
    return copy


cdef inline size_t address_size(const rp_address *address) noexcept:
    return 4 if address.family == RP_IPV4 else 16


cdef inline uint8_t *packed(rp_address *address) noexcept:
    return &address.bytes[<int>RP_IPV4_OFFSET if address.family == RP_IPV4 else 0]


cdef inline int socket_family(const rp_address *address) noexcept:
    return AF_INET if address.family == RP_IPV4 else AF_INET6


cdef str host_text(rp_address *address):
    cdef char text[INET6_ADDRSTRLEN]
    inet_ntop(socket_family(address), packed(address), text, sizeof(text))
    return (<const char *>text).decode("ascii")


cdef os_error(int number, address):
    return OSError(number, os.strerror(number), address)


include "batch_darwin.pxi"
include "batch_send.pxi"
include "batch_receive.pxi"
