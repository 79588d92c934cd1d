# cython: language_level=3, binding=False, auto_pickle=False, autotestdict=False
# cython: freethreading_compatible=True
"""The platform layer's socket calls through io_uring, for sockets that Python holds."""

import os

cimport cython
from libc.string cimport memset


cdef extern from "platform/posix.h" nogil:
    ctypedef struct rp_sys:
        pass

    cdef struct iovec:
        void *iov_base
        size_t iov_len

    cdef struct msghdr:
        void *msg_name
        unsigned msg_namelen
        iovec *msg_iov
        size_t msg_iovlen

    int rp_sys_open_uring(rp_sys *sys)
    void rp_sys_close_uring(rp_sys *sys)
    int rp_sys_take_error(rp_sys *sys, int descriptor)
    int rp_call_socket(rp_sys *sys, int domain, int style, int protocol)
    int rp_call_bind(rp_sys *sys, int descriptor, const void *local, unsigned length)
    int rp_call_connect(rp_sys *sys, int descriptor, const void *peer, unsigned length)
    int rp_call_setsockopt(rp_sys *sys, int descriptor, int level, int name, const void *value,
                           unsigned size)
    int rp_call_sendmsg(rp_sys *sys, int descriptor, const msghdr *header, int flags)
    int rp_call_recvmsg(rp_sys *sys, int descriptor, msghdr *header, int flags)


cdef int checked(int result) except -1:
    if result < 0:
        raise OSError(-result, os.strerror(-result))
    return result


cdef msghdr header_for(iovec *vector) noexcept:
    cdef msghdr header
    memset(&header, 0, sizeof(header))
    header.msg_iov, header.msg_iovlen = vector, 1
    return header


cdef class Ring:
    """No call waits. Addresses are the bytes of a sockaddr."""

    cdef rp_sys sys

    def __cinit__(self):
        checked(rp_sys_open_uring(&self.sys))

    def __dealloc__(self):
        rp_sys_close_uring(&self.sys)

    @cython.critical_section
    def socket(self, int domain, int style, int protocol):
        return checked(rp_call_socket(&self.sys, domain, style, protocol))

    @cython.critical_section
    def bind(self, int descriptor, bytes local not None):
        checked(rp_call_bind(&self.sys, descriptor, <const char *>local, len(local)))

    @cython.critical_section
    def connect(self, int descriptor, bytes peer not None):
        checked(rp_call_connect(&self.sys, descriptor, <const char *>peer, len(peer)))

    @cython.critical_section
    def take_error(self, int descriptor):
        return checked(rp_sys_take_error(&self.sys, descriptor))

    @cython.critical_section
    def set_option(self, int descriptor, int level, int name, bytes value not None):
        checked(rp_call_setsockopt(&self.sys, descriptor, level, name, <const char *>value, len(value)))

    @cython.critical_section
    def send(self, int descriptor, bytes data not None, int flags, bytes peer not None):
        """An empty `peer` is the connected one."""
        cdef iovec vector = iovec(<char *>data, len(data))
        cdef msghdr header = header_for(&vector)
        if peer:
            header.msg_name, header.msg_namelen = <char *>peer, len(peer)
        return checked(rp_call_sendmsg(&self.sys, descriptor, &header, flags))

    @cython.critical_section
    def receive(self, int descriptor, size_t size, int flags):
        room = bytearray(size)
        cdef iovec vector = iovec(<char *>room, size)
        cdef msghdr header = header_for(&vector)
        cdef int length = checked(rp_call_recvmsg(&self.sys, descriptor, &header, flags))
        return bytes(room[:length])
