# cython: language_level=3, binding=False, auto_pickle=False, autotestdict=False, cdivision=True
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


cdef class Table:
    """A plan and its records. A selection of probes is packed 32-bit indices, or None for all."""

    cdef rp_plan plan
    cdef rp_record *records
    cdef bint is_claimed

    def __cinit__(self, bytes spans not None, bytes ports not None, uint32_t rounds):
        self.plan.spans = <rp_span *>copy_array(spans, sizeof(rp_span))
        self.plan.span_count = len(spans) // sizeof(rp_span)
        self.plan.ports = <uint16_t *>copy_array(ports, sizeof(uint16_t))
        self.plan.port_count = len(ports) // sizeof(uint16_t)
        self.plan.rounds = rounds
        if not rp_plan_prepare(&self.plan):
            raise ValueError("the plan is malformed or too large")
        self.records = <rp_record *>allocate(self.plan.probe_count * sizeof(rp_record))

    def __dealloc__(self):
        free(self.plan.spans)
        free(<void *>self.plan.ports)
        free(self.records)

    def __len__(self):
        return self.plan.probe_count

    def __reduce__(self):
        spans = (<char *>self.plan.spans)[:self.plan.span_count * sizeof(rp_span)]
        ports = (<char *>self.plan.ports)[:self.plan.port_count * sizeof(uint16_t)]
        records = (<char *>self.records)[:self.plan.probe_count * sizeof(rp_record)]
        return Table, (spans, ports, self.plan.rounds), records

    def __setstate__(self, bytes records not None):
        self.claim()
        copy_field(self.records, self.plan.probe_count * sizeof(rp_record), records)

    cdef int claim(self) except -1:
        if self.is_claimed:
            raise RuntimeError("a table is filled only once")
        self.is_claimed = True
        return 0

    cdef Py_ssize_t count_of(self, bytes selection):
        return self.plan.probe_count if selection is None else len(selection) // sizeof(uint32_t)

    cdef int64_t index_at(self, bytes selection, Py_ssize_t position) except -1:
        cdef uint32_t index = position
        if selection is not None:
            memcpy(&index, PyBytes_AsString(selection) + position * sizeof(index), sizeof(index))
        if index >= self.plan.probe_count:
            raise IndexError(index)
        return index

    def row(self, uint32_t index):
        cdef rp_probe probe
        rp_plan_locate(&self.plan, self.index_at(None, index), &probe)
        cdef const rp_record *record = &self.records[index]
        cdef bint has_icmp = record.flags & RP_HAS_ICMP
        return (
            probe.span,
            address_bytes(probe.address.bytes),
            probe.port,
            rp_record_outcome(record),
            record.time / 1e9 if record.flags & RP_HAS_RTT else None,
            address_bytes(record.responder) if record.flags & RP_HAS_RESPONDER else None,
            record.reply_ttl if record.reply_ttl else None,
            record.icmp_type if has_icmp else None,
            record.icmp_code if has_icmp else None,
            record.error if record.error else None,
            record.detail,
            record.flags & RP_WAS_SENT != 0,
            record.flags & RP_ANSWERED_LATE != 0,
            record.flags & RP_SAW_STRAY != 0,
        )

    def count_outcomes(self, bytes selection):
        cdef uint32_t counts[<int>RP_OUTCOMES]
        cdef Py_ssize_t position
        for position in range(RP_OUTCOMES):
            counts[position] = 0
        for position in range(self.count_of(selection)):
            counts[rp_record_outcome(&self.records[self.index_at(selection, position)])] += 1
        return [counts[position] for position in range(RP_OUTCOMES)]

    def select(self, bytes selection, uint32_t outcome_mask):
        cdef Py_ssize_t position, kept = 0, count = self.count_of(selection)
        cdef uint32_t index
        cdef uint32_t *chosen = <uint32_t *>allocate(count * sizeof(uint32_t))
        try:
            for position in range(count):
                index = self.index_at(selection, position)
                if outcome_mask >> rp_record_outcome(&self.records[index]) & 1:
                    chosen[kept] = index
                    kept += 1
            return (<char *>chosen)[:kept * sizeof(uint32_t)]
        finally:
            free(chosen)

    def count_answered_slots(self):
        """How many addresses and ports answered in at least one round."""
        cdef uint32_t index, answered = 0, counted_until = 0
        for index in range(self.plan.probe_count):
            if index >= counted_until and rp_record_outcome(&self.records[index]) == RP_ANSWERED:
                answered += 1
                counted_until = (index // self.plan.rounds + 1) * self.plan.rounds
        return answered


# The engine writes to the table until it is freed, so the collector must not clear it first.
@cython.no_gc
cdef class Engine:
    """Fills a table. `close` may come at any time, from any thread, and more than once."""

    cdef rp_engine *engine
    cdef Table table
    cdef tuple payload_owners
    cdef rp_payload *payloads
    cdef rp_range *on_link
    cdef bint is_running, must_close

    def __cinit__(self, Table table not None, *, int64_t timeout, int64_t interval, bint hurry,
                  double rate, uint8_t retries, uint32_t window, uint32_t lanes,
                  uint32_t echo_size, tuple payloads not None, bytes on_link not None,
                  bytes source not None, bytes interface not None, int ttl, int tos,
                  bint dont_fragment, uint32_t receive_buffer, bint keeps_log):
        cdef rp_config config
        memset(&config, 0, sizeof(config))
        table.claim()
        self.table = table
        self.payload_owners = payloads
        self.payloads = <rp_payload *>allocate(len(payloads) * sizeof(rp_payload))
        self.on_link = <rp_range *>copy_array(on_link, sizeof(rp_range))

        cdef size_t position = 0
        cdef bytes data
        for port, data in payloads:
            self.payloads[position].port = port
            self.payloads[position].length = len(data)
            self.payloads[position].data = <const uint8_t *>PyBytes_AsString(data)
            position += 1

        config.timeout, config.interval, config.hurry = timeout, interval, hurry
        config.rate, config.retries, config.keeps_log = rate, retries, keeps_log
        config.window, config.lanes, config.echo_size = window, lanes, echo_size
        config.payloads, config.payload_count = self.payloads, position
        config.on_link, config.on_link_count = self.on_link, len(on_link) // sizeof(rp_range)
        config.socket.ttl, config.socket.tos = ttl, tos
        config.socket.dont_fragment, config.socket.receive_buffer = dont_fragment, receive_buffer
        copy_field(&config.socket.source, sizeof(rp_address), source)
        copy_field(config.socket.interface, RP_INTERFACE_NAME - 1, interface)
        copy_field(config.seed, RP_SEED_BYTES, os.urandom(RP_SEED_BYTES))
        raise_for(rp_engine_open(&table.plan, &config, table.records, &self.engine))

    def __dealloc__(self):
        rp_engine_free(self.engine)
        free(self.payloads)
        free(self.on_link)

    cdef int require_idle(self) except -1:
        if self.is_running:
            raise RuntimeError("the engine is running in another thread")
        return 0

    def run(self, int64_t nanoseconds):
        """Works for about that long, or until a signal. True when every probe is settled."""
        cdef int result
        self.require_idle()
        self.is_running = True
        with nogil:
            result = rp_engine_run(self.engine, nanoseconds)
        self.is_running = False
        if self.must_close:
            rp_engine_stop(self.engine)
        raise_for(result)
        return rp_engine_is_done(self.engine)

    def close(self):
        self.must_close = True
        if not self.is_running:
            rp_engine_stop(self.engine)

    def take_settled(self):
        cdef const uint32_t *indices
        self.require_idle()
        cdef uint32_t count = rp_engine_take_log(self.engine, &indices)
        return PyBytes_FromStringAndSize(<const char *>indices, count * sizeof(uint32_t))

    def lacks_icmp_socket(self):
        self.require_idle()
        return rp_engine_stats(self.engine).lacks_icmp_socket

    def socket_types(self):
        self.require_idle()
        cdef uint32_t used = rp_engine_stats(self.engine).socket_types
        names = ((RP_PING_SOCKET, "ping"), (RP_RAW_SOCKET, "raw"), (RP_TCP_SOCKET, "tcp"),
                 (RP_UDP_SOCKET, "udp"))
        return [name for bit, name in names if used >> <int>bit & 1]

    def counters(self):
        self.require_idle()
        cdef rp_stats stats = rp_engine_stats(self.engine)
        return {
            "sent": stats.sent,
            "duplicates": stats.duplicates,
            "late": stats.late,
            "corrupted": stats.corrupted,
            "ignored": stats.ignored,
            "kernel_drops": stats.kernel_drops,
            "system_calls": stats.system_calls,
        }
