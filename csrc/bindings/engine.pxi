# The engine, as Python sees it.


# The engine writes to the table until it is freed, so the collector must not clear it first.
@cython.no_gc
cdef class Engine:
    """Fills a table. `close` may come at any time, from any thread, and more than once."""

    cdef rp_engine *engine
    cdef Table table
    cdef Engine leader
    cdef tuple payload_owners
    cdef rp_payload *payloads
    cdef rp_range *on_link
    cdef uint32_t *route_edges
    cdef bint is_busy, must_close

    def __cinit__(self, Table table not None, *, int64_t timeout, int64_t interval, bint hurry,
                  double rate, uint8_t retries, uint32_t window, uint32_t lanes,
                  uint32_t echo_size, tuple payloads not None, bytes on_link not None,
                  bytes source not None, bytes interface not None, int ttl, int tos,
                  bint dont_fragment, uint32_t receive_buffer, bint keeps_log,
                  bint skips_unsent=False, bytes route_edges not None=b"", bytes flow_ports=None,
                  bint is_serial=False, uint32_t token_at=0, uint32_t worker=0, uint32_t workers=1,
                  Engine leader=None):
        cdef rp_config config
        memset(&config, 0, sizeof(config))
        if leader is None:
            table.claim()
        elif leader.table is not table:
            raise ValueError("workers share one table")
        else:
            config.leader = leader.engine
        self.table, self.leader = table, leader
        self.route_edges = <uint32_t *>copy_array(route_edges, sizeof(uint32_t))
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
        config.route_edges = self.route_edges
        config.route_edge_count = len(route_edges) // sizeof(uint32_t)
        config.skips_unsent, config.worker, config.workers = skips_unsent, worker, workers
        if flow_ports is not None:
            config.trace.is_on, config.trace.is_serial = True, is_serial
            config.trace.token_at = token_at
            copy_field(config.trace.ports, sizeof(config.trace.ports), flow_ports)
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
        free(self.route_edges)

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
        cdef int64_t left = rp_engine_due(self.engine) - rp_sys_monotonic()
        self.release()
        return descriptor, left / 1e9

    def take_settled(self):
        cdef const uint32_t *indices
        cdef uint32_t count
        self.acquire()
        try:
            count = rp_engine_take_log(self.engine, &indices)
            return PyBytes_FromStringAndSize(<const char *>indices, count * sizeof(uint32_t))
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
        cdef uint32_t used = self.read_stats().socket_types
        names = ((RP_PING_SOCKET, "ping"), (RP_RAW_SOCKET, "raw"), (RP_SYN_SOCKET, "syn"),
                 (RP_TCP_SOCKET, "tcp"), (RP_UDP_SOCKET, "udp"))
        return [name for bit, name in names if used >> <int>bit & 1]

    def counters(self):
        cdef rp_stats stats = self.read_stats()
        return {
            "sent": stats.sent,
            "duplicates": stats.duplicates,
            "late": stats.late,
            "corrupted": stats.corrupted,
            "ignored": stats.ignored,
            "kernel_drops": stats.kernel_drops,
            "system_calls": stats.system_calls,
        }

    def flow_port(self, uint32_t flow):
        return rp_engine_flow_port(self.engine, flow)

    def labels(self, uint32_t index):
        """The MPLS stack entries in the error that settled a probe of a trace."""
        cdef const rp_labels *labels = rp_engine_labels(self.engine, index)
        return [labels.entries[i] for i in range(labels.count)] if labels else []
