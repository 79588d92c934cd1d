# cython: language_level=3, binding=False, auto_pickle=False, autotestdict=False, cdivision=True
# cython: freethreading_compatible=True
"""Both ends of `verify` that work per packet: the sweep of every port, and the witness's tally.

Addresses are packed, 4 or 16 bytes. An object belongs to one thread.
"""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from os import strerror

cdef extern from "witness/tally.h" nogil:
    enum: RP_PORTS, RP_WITNESS_TOKEN, RP_WHOLE_PACKETS, RP_ADDRESS_BYTES, RP_IPV4, RP_IPV6
    ctypedef struct rp_address:
        uint8_t bytes[16]
        uint32_t family
    ctypedef struct rp_port_set:
        pass
    ctypedef struct rp_arrival:
        uint16_t route, port
        uint8_t protocol
        rp_address source
    ctypedef struct rp_heard:
        rp_port_set syns, marked, datagrams
        rp_address *sources
        rp_arrival *arrivals
        size_t source_count, arrival_count
    ctypedef struct rp_tally:
        rp_heard heard
    bint rp_port_set_has(const rp_port_set *ports, uint16_t port)
    void rp_tally_expect(rp_tally *tally, const char *token, uint16_t mss)
    void rp_tally_payload(rp_tally *tally, const rp_address *source, uint8_t protocol, uint16_t port,
                          const uint8_t *payload, size_t length)
    void rp_tally_syn(rp_tally *tally, uint16_t port)
    int rp_tally_receive(rp_tally *tally, int descriptor, int protocol, int most)
    int64_t rp_tally_drops(int descriptor)

cdef extern from "witness/port_sweep.h" nogil:
    enum: RP_INTERFACE_NAME
    ctypedef enum rp_socket_type:
        RP_UDP_SOCKET, RP_TCP_SOCKET
    ctypedef struct rp_port_sweep:
        rp_socket_type type
        rp_address target, source
        char interface[16]
        bint is_mirrored
        uint16_t mss
        const uint8_t *payload
        size_t payload_length
        uint64_t refused
        int refusal, error
    size_t rp_port_sweep_send(rp_port_sweep *sweep, const uint16_t *ports, size_t count)
    void rp_port_sweep_close(rp_port_sweep *sweep)


cdef rp_address unpacked(bytes packed) except *:
    cdef rp_address address
    cdef size_t length = len(packed)
    if length != 4 and length != RP_ADDRESS_BYTES:
        raise ValueError("an address is 4 or 16 bytes")
    memset(&address, 0, sizeof(address))
    address.family = RP_IPV4 if length == 4 else RP_IPV6
    memcpy(&address.bytes[RP_ADDRESS_BYTES - length], <const char *>packed, length)
    return address


cdef bytes packed(const rp_address *address):
    return (<const char *>address.bytes)[12 if address.family == RP_IPV4 else 0:RP_ADDRESS_BYTES]


cdef list ranges(const rp_port_set *ports):
    cdef int port, first = 0
    found = []
    for port in range(1, RP_PORTS + 1):
        if port < RP_PORTS and rp_port_set_has(ports, <uint16_t>port):
            first = first or port
        elif first:
            found.append((first, port - 1))
            first = 0
    return found


cdef int64_t checked(int64_t result) except -1:
    if result < 0:
        raise OSError(-result, strerror(-result))
    return result


def drops(int descriptor, /):
    return checked(rp_tally_drops(descriptor))


cdef class Tally:
    cdef rp_tally tally

    def expect(self, bytes token not None, uint16_t mss, /):
        if len(token) != RP_WITNESS_TOKEN:
            raise ValueError("a token is 16 characters")
        rp_tally_expect(&self.tally, token, mss)

    def receive(self, int descriptor, protocol, int most, /):
        cdef int first_header = RP_WHOLE_PACKETS
        if protocol is not None:
            first_header = <uint8_t>protocol
        return checked(rp_tally_receive(&self.tally, descriptor, first_header, most))

    def add_payload(self, bytes source not None, uint8_t protocol, uint16_t port, bytes payload not None, /):
        cdef rp_address address = unpacked(source)
        rp_tally_payload(&self.tally, &address, protocol, port, payload, len(payload))

    def add_syn(self, uint16_t port, /):
        rp_tally_syn(&self.tally, port)

    def heard(self):
        cdef const rp_heard *heard = &self.tally.heard
        cdef const rp_arrival *each
        cdef size_t i
        sources, arrivals = [], []
        for i in range(heard.source_count):
            sources.append(packed(&heard.sources[i]))
        for i in range(heard.arrival_count):
            each = &heard.arrivals[i]
            arrivals.append((each.route, each.protocol, each.port, packed(&each.source)))
        return ranges(&heard.syns), ranges(&heard.marked), ranges(&heard.datagrams), sources, arrivals


include "witness_link.pxi"


cdef class PortSweep:
    cdef rp_port_sweep sweep
    cdef bytes payload

    def __init__(self, bint is_tcp, bytes target not None, bytes source not None,
                 bytes interface not None, bint is_mirrored, uint16_t mss,
                 bytes payload not None, /):
        if len(interface) >= RP_INTERFACE_NAME:
            raise ValueError("the name of the interface is too long")
        self.payload = payload
        self.sweep.type = RP_TCP_SOCKET if is_tcp else RP_UDP_SOCKET
        self.sweep.target = unpacked(target)
        if source:
            self.sweep.source = unpacked(source)
        memset(self.sweep.interface, 0, RP_INTERFACE_NAME)
        memcpy(self.sweep.interface, <const char *>interface, len(interface))
        self.sweep.is_mirrored = is_mirrored
        self.sweep.mss = mss
        self.sweep.payload = self.payload
        self.sweep.payload_length = len(payload)

    def __dealloc__(self):
        rp_port_sweep_close(&self.sweep)

    def send(self, ports, /):
        cdef Py_buffer view
        cdef size_t done
        PyObject_GetBuffer(ports, &view, PyBUF_SIMPLE)
        with nogil:
            done = rp_port_sweep_send(&self.sweep, <const uint16_t *>view.buf, <size_t>view.len // 2)
        PyBuffer_Release(&view)
        return done

    def close(self):
        rp_port_sweep_close(&self.sweep)

    @property
    def refused(self):
        return self.sweep.refused

    @property
    def refusal(self):
        return self.sweep.refusal

    @property
    def error(self):
        return self.sweep.error
