# What an engine is opened with.


cdef rp_address unpack_address(bytes packed) except *:
    cdef rp_address address
    memset(&address, 0, sizeof(address))
    copy_field(&address, sizeof(address), packed)
    return address


@cython.no_gc
cdef class Config:
    """An rp_config, and the memory that it points to."""

    cdef rp_config config
    cdef tuple payload_owners

    def __cinit__(self, *, int64_t timeout, int64_t interval, bint hurry, double rate,
                  uint8_t retries, uint32_t window, uint32_t lanes, uint32_t echo_size,
                  tuple payloads not None, bytes on_link not None, bytes source not None,
                  bytes interface not None, int ttl, int tos, bint dont_fragment,
                  uint32_t receive_buffer, bint keeps_log, bint skips_unsent,
                  bytes route_edges not None, bytes flow_ports, bint is_serial, uint32_t token_at,
                  bytes links not None, bint uses_uring):
        cdef rp_config *config = &self.config
        config.route_edges = <uint32_t *>copy_array(route_edges, sizeof(uint32_t))
        config.route_edge_count = len(route_edges) // sizeof(uint32_t)
        config.on_link = <rp_range *>copy_array(on_link, sizeof(rp_range))
        config.on_link_count = len(on_link) // sizeof(rp_range)

        cdef rp_payload *listed = <rp_payload *>allocate(len(payloads) * sizeof(rp_payload))
        cdef bytes data
        config.payloads, self.payload_owners = listed, payloads
        for port, data in payloads:
            listed[config.payload_count] = rp_payload(
                port, <const uint8_t *>PyBytes_AsString(data), len(data))
            config.payload_count += 1

        config.timeout, config.interval, config.hurry = timeout, interval, hurry
        config.rate, config.retries, config.keeps_log = rate, retries, keeps_log
        config.window, config.lanes, config.echo_size = window, lanes, echo_size
        config.skips_unsent, config.uses_uring = skips_unsent, uses_uring
        copy_field(config.links, sizeof(config.links), links)
        if flow_ports is not None:
            config.trace.is_on, config.trace.is_serial = True, is_serial
            config.trace.token_at = token_at
            copy_field(config.trace.ports, sizeof(config.trace.ports), flow_ports)
        config.socket.ttl, config.socket.tos = ttl, tos
        config.socket.dont_fragment, config.socket.receive_buffer = dont_fragment, receive_buffer
        config.socket.source = unpack_address(source)
        copy_field(config.socket.interface, RP_INTERFACE_NAME - 1, interface)

    def __dealloc__(self):
        free(<void *>self.config.payloads)
        free(<void *>self.config.on_link)
        free(<void *>self.config.route_edges)

    cdef rp_config seeded(self) except *:
        """A copy with a random key of its own."""
        cdef rp_config config = self.config
        copy_field(config.seed, RP_SEED_BYTES, os.urandom(RP_SEED_BYTES))
        return config
