# Packets, from the kernel to Python objects.


cdef class Inbox:
    """Reads what is queued, as instances of a named tuple."""

    cdef rp_sys sys
    cdef rp_incoming messages[RP_RECEIVE_BATCH]
    cdef uint8_t *space
    cdef size_t capacity
    cdef object record_type, name_zone
    cdef bint is_darwin

    def __cinit__(self, record_type, name_zone, uint16_t capacity, bint is_darwin):
        self.record_type, self.name_zone = record_type, name_zone
        self.capacity, self.is_darwin = capacity, is_darwin
        # Only the pages that packets reach take memory.
        self.space = <uint8_t *>malloc(self.capacity * RP_RECEIVE_BATCH + 1)
        if self.space == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.space)

    cdef int read(self, int descriptor, bint errors, int count) noexcept nogil:
        cdef int i
        for i in range(count):
            memset(&self.messages[i], 0, sizeof(rp_incoming))
            self.messages[i].data = self.space + i * self.capacity
        return rp_sys_receive(&self.sys, descriptor, errors, self.messages, count, self.capacity)

    cdef record(self, rp_incoming *message, dict zones):
        data = PyBytes_FromStringAndSize(<const char *>message.data, message.length)
        address = host_text(&message.address)
        if message.address.zone:
            if message.address.zone not in zones:
                zones[message.address.zone] = self.name_zone(message.address.zone)
            address = f"{address}%{zones[message.address.zone]}"
        ttl = <object>message.ttl if message.ttl else None
        if message.address.family == RP_IPV4:
            data = from_darwin(data) if self.is_darwin else data
            ttl = <object>message.data[<int>TTL_AT] if message.length > TTL_AT else None
        timestamp = <object>(message.wall_time / 1e9) if message.wall_time else None
        fields = (data, address, timestamp, ttl, <bint>message.is_truncated)
        return tuple.__new__(self.record_type, fields)

    def receive(self, sock, int most):
        """Up to `most` packets; none if nothing is queued."""
        cdef int descriptor = sock.fileno(), wanted, count = 0, i
        cdef list records = []
        cdef dict zones = {}
        while len(records) < most:
            wanted = min(most - <int>len(records), <int>RP_RECEIVE_BATCH)
            with nogil:
                count = self.read(descriptor, False, wanted)
            for i in range(count):
                records.append(self.record(&self.messages[i], zones))
            if count < wanted:
                break
        if records or count == -EINTR:
            return records
        # With IP_RECVERR set, the socket stays ready until its error queue is read.
        if not self.is_darwin and self.read(descriptor, True, 1) == 1:
            about = host_text(&self.messages[0].address) if self.messages[0].address.family else None
            raise os_error(self.messages[0].error, about)
        if count < 0:
            raise os_error(-count, None)
        return records

    def dropped(self, sock):
        cdef rp_backlog backlog
        return None if rp_sys_backlog(&self.sys, sock.fileno(), &backlog) < 0 else backlog.drops
