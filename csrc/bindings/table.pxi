# A plan and its records, as Python sees them.

from cpython.buffer cimport PyBUF_FORMAT, PyBUF_ND, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytearray cimport PyByteArray_AsString
from libc.stdint cimport uint64_t

from bulk_api cimport *


cdef tuple row_tuple(const rp_row *row):
    cdef const rp_record *record = &row.record
    cdef bint has_icmp = record.flags & RP_HAS_ICMP
    return (
        row.probe.span,
        address_bytes(row.probe.address.bytes),
        row.probe.port,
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
        rp_row_time(row) / 1e6 if rp_row_time(row) else None,
        rp_row_round(row),
    )


@cython.final
cdef class Table:
    """A plan and its records. It may be read from any thread while engines fill it."""

    cdef rp_plan plan
    cdef rp_record *records
    cdef bint is_claimed

    def __init__(self, bytes spans not None, bytes ports not None, uint32_t rounds):
        if self.plan.spans != NULL:
            raise RuntimeError("a table is planned only once")
        if len(spans) % sizeof(rp_span) or len(ports) % sizeof(uint16_t):
            raise ValueError("the buffer does not hold whole items")
        self.prepare(PyBytes_AsString(spans), len(spans), PyBytes_AsString(ports), len(ports), rounds)

    cdef int prepare(self, const void *spans, size_t span_bytes, const void *ports, size_t port_bytes,
                     uint32_t rounds) except -1:
        cdef char *both = <char *>allocate(span_bytes + port_bytes)
        cdef rp_plan plan = self.plan
        self.plan.spans = plan.spans = <rp_span *>memcpy(both, spans, span_bytes)
        plan.ports = <uint16_t *>memcpy(both + span_bytes, ports, port_bytes)
        plan.span_count, plan.port_count = span_bytes // sizeof(rp_span), port_bytes // sizeof(uint16_t)
        plan.rounds = rounds
        if not rp_plan_prepare(&plan):
            raise ValueError("the plan is malformed or too large")
        self.records = <rp_record *>allocate(plan.probe_count * sizeof(rp_record))
        self.plan = plan
        return 0

    def __dealloc__(self):
        free(self.plan.spans)
        free(self.records)

    def __len__(self):
        return self.plan.probe_count

    def __reduce__(self):
        spans = (<char *>self.plan.spans)[:self.plan.span_count * sizeof(rp_span)]
        ports = (<char *>self.plan.ports)[:self.plan.port_count * sizeof(uint16_t)]
        records = PyBytes_FromStringAndSize(NULL, self.plan.probe_count * sizeof(rp_record))
        cdef char *copies = PyBytes_AsString(records)
        cdef rp_record record
        cdef uint32_t index
        for index in range(self.plan.probe_count):
            record = rp_record_read(&self.records[index])
            memcpy(copies + index * sizeof(record), &record, sizeof(record))
        return Table, (spans, ports, self.plan.rounds), records

    def __setstate__(self, bytes records not None):
        if <size_t>len(records) != self.plan.probe_count * sizeof(rp_record):
            raise ValueError("the records do not match the plan")
        self.claim()
        copy_field(self.records, len(records), records)

    cdef int claim(self) except -1:
        if atomic_exchange(&self.is_claimed, True, ATOMIC_ACQ_REL):
            raise RuntimeError("a table is filled only once")
        return 0

    def row(self, uint32_t index):
        cdef rp_view view = rp_view(&self.plan, self.records, NULL, index, 1, 1)
        cdef rp_row row
        if not rp_view_is_in_bounds(&view):
            raise IndexError(index)
        rp_view_row(&view, 0, &row)
        return row_tuple(&row)


# A view points into its table and its indices, so the collector must not clear them first.
@cython.no_gc
cdef class View:
    """Some probes of a table: a range of indices, or a buffer of 32-bit ones. Neither is copied."""

    cdef rp_view view
    cdef Table table
    cdef Py_buffer held

    def __cinit__(self, Table table not None, indices):
        self.table = table
        self.view.plan, self.view.records = &table.plan, table.records
        self.view.count = len(indices)
        if not isinstance(indices, range):
            PyObject_GetBuffer(indices, &self.held, PyBUF_FORMAT | PyBUF_ND)
            is_misaligned = self.held.len and <size_t>self.held.buf % sizeof(uint32_t)
            if <bytes>self.held.format != b"I" or is_misaligned:
                raise TypeError("the indices must be a range or an array of type I")
            self.view.indices = <const uint32_t *>self.held.buf
            self.view.count = self.held.len // sizeof(uint32_t)
        elif indices:
            if not 0 <= indices[-1] < len(table):
                raise IndexError(indices[-1])
            self.view.start, self.view.step = indices[0], indices.step & 0xFFFFFFFFU
        if not rp_view_is_in_bounds(&self.view):
            raise IndexError("an index is outside the table")

    def __dealloc__(self):
        PyBuffer_Release(&self.held)

    def count_outcomes(self):
        cdef uint32_t counts[<int>RP_OUTCOMES]
        rp_view_count(&self.view, counts)
        return [counts[code] for code in range(<int>RP_OUTCOMES)]

    def select(self, uint32_t outcome_mask, uint32_t most):
        """The packed indices of up to `most` probes."""
        chosen = bytearray(most * sizeof(uint32_t))
        cdef uint32_t *indices = <uint32_t *>PyByteArray_AsString(chosen)
        del chosen[rp_view_select(&self.view, outcome_mask, indices, most) * sizeof(uint32_t):]
        return chosen

    def host_stretches(self, uint32_t outcome_mask):
        """The packed start and end of each host's probes, if any of them has such an outcome."""
        cdef uint32_t ends[2]
        ends[1] = 0
        stretches = bytearray()
        while ends[1] < self.view.count:
            ends[0] = ends[1]
            ends[1] = rp_view_host_end(&self.view, ends[0])
            if rp_view_has_any(&self.view, ends[0], ends[1], outcome_mask):
                stretches += (<char *>ends)[:sizeof(ends)]
        return stretches

    def gather_hosts(self):
        """The packed indices, with each host's side by side."""
        gathered = bytearray(self.view.count * sizeof(uint32_t))
        cdef uint64_t *scratch = <uint64_t *>allocate(self.view.count * sizeof(uint64_t))
        rp_view_gather_hosts(&self.view, <uint32_t *>PyByteArray_AsString(gathered), scratch)
        free(scratch)
        return gathered

    def numbers(self, uint32_t column):
        if column >= <uint32_t>RP_COLUMNS:
            raise IndexError(column)
        values = bytearray(self.view.count * rp_column_size(<rp_column>column))
        rp_view_column(&self.view, <rp_column>column, <uint8_t *>PyByteArray_AsString(values))
        return values
