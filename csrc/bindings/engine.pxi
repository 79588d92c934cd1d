# The engine, as Python sees it.


cdef tuple SOCKET_TYPES = ((RP_PING_SOCKET, "ping"), (RP_RAW_SOCKET, "raw"), (RP_SYN_SOCKET, "syn"),
                           (RP_TCP_SOCKET, "tcp"), (RP_UDP_SOCKET, "udp"), (RP_LINK_SOCKET, "link"))


cdef list socket_types_of(rp_stats stats):
    return [name for bit, name in SOCKET_TYPES if stats.socket_types >> <int>bit & 1]


cdef dict counters_of(rp_stats stats):
    return {
        "sent": stats.sent,
        "duplicates": stats.duplicates,
        "late": stats.late,
        "corrupted": stats.corrupted,
        "ignored": stats.ignored,
        "kernel_drops": stats.kernel_drops,
        "system_calls": stats.system_calls,
    }


cdef bytes index_bytes(const uint32_t *indices, uint32_t count):
    return PyBytes_FromStringAndSize(<const char *>indices, count * sizeof(uint32_t))


cdef double seconds_until(int64_t due) noexcept:
    return (due - rp_sys_monotonic()) / 1e9


cdef rp_span *span_at(Table table, uint32_t number) except NULL:
    if number >= table.plan.span_count:
        raise IndexError(number)
    return &table.plan.spans[number]


def span_indices(Table table not None, uint32_t number):
    """The range of a span's probes."""
    cdef const rp_span *span = span_at(table, number)
    return range(span.first_slot * table.plan.rounds, rp_span_end(span) * table.plan.rounds)


def move_span(Table table not None, uint32_t number, bytes address not None):
    """Gives a name's span its address. No engine may have been opened on that span."""
    span_at(table, number).first = unpack_address(address)


# The engine writes to the table until it is freed, so the collector must not clear it first.
@cython.no_gc
cdef class Engine:
    """Fills a table. `close` may come at any time, from any thread, and more than once."""

    cdef rp_engine *engine
    cdef Table table
    cdef Engine leader
    cdef Config config
    cdef bytes chosen_spans
    cdef bint is_busy, must_close

    def __cinit__(self, Table table not None, Config config not None, *, uint32_t worker=0,
                  uint32_t workers=1, Engine leader=None, bytes chosen_spans=None):
        cdef rp_config seeded = config.seeded()
        if leader is None:
            table.claim()
        elif leader.table is not table:
            raise ValueError("workers share one table")
        else:
            seeded.leader = leader.engine
        if chosen_spans is not None:
            if <size_t>len(chosen_spans) != table.plan.span_count:
                raise ValueError("each span needs a byte")
            seeded.chosen_spans = <const uint8_t *>PyBytes_AsString(chosen_spans)
        self.table, self.config, self.leader, self.chosen_spans = table, config, leader, chosen_spans
        seeded.worker, seeded.workers = worker, workers
        raise_for(rp_engine_open(&table.plan, &seeded, table.records, &self.engine))

    def __dealloc__(self):
        rp_engine_free(self.engine)

    cdef int acquire(self) except -1:
        with cython.critical_section(self):
            if self.is_busy:
                raise RuntimeError("the engine is running in another thread")
            self.is_busy = True
        return 0

    cdef void release(self) noexcept:
        with cython.critical_section(self):
            self.is_busy = False
            if self.must_close:
                rp_engine_stop(self.engine)

    def run(self, int64_t nanoseconds):
        """Works for about that long, or until a signal; for 0, does one step without waiting.

        True when every probe is settled.
        """
        cdef int result
        self.acquire()
        with nogil:
            result = rp_engine_run(self.engine, nanoseconds)
        cdef bint is_done = self.must_close or rp_engine_is_done(self.engine)
        self.release()
        raise_for(result)
        return is_done

    def close(self):
        with cython.critical_section(self):
            self.must_close = True
            if not self.is_busy:
                rp_engine_stop(self.engine)

    def wake_up(self):
        """The descriptor to watch, and the seconds after which to run even if it stays quiet."""
        self.acquire()
        cdef int descriptor = rp_engine_descriptor(self.engine)
        cdef double left = seconds_until(rp_engine_due(self.engine))
        self.release()
        return descriptor, left

    def take_settled(self):
        cdef const uint32_t *indices
        cdef uint32_t count
        self.acquire()
        try:
            count = rp_engine_take_log(self.engine, &indices)
            return index_bytes(indices, count)
        finally:
            self.release()

    cdef rp_stats read_stats(self) except *:
        self.acquire()
        cdef rp_stats stats = rp_engine_stats(self.engine)
        self.release()
        return stats

    def lacks_icmp_socket(self):
        return self.read_stats().lacks_icmp_socket

    def lacks_syn_socket(self):
        return self.read_stats().lacks_syn_socket

    def anonymous_replies(self):
        return self.read_stats().anonymous

    def socket_types(self):
        return socket_types_of(self.read_stats())

    def counters(self):
        return counters_of(self.read_stats())

    def flow_port(self, uint32_t flow):
        return rp_engine_flow_port(self.engine, flow)

    def labels(self, uint32_t index):
        """The MPLS stack entries in the error that settled a probe of a trace."""
        cdef const rp_labels *labels = rp_engine_labels(self.engine, index)
        return [labels.entries[i] for i in range(labels.count)] if labels else []
