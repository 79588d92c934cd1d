# The engine, as Python sees it.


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
