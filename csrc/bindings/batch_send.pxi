# Messages, from Python objects to the kernel.


cdef bytes as_bytes(data):
    """Copies what could change, so a caller may fill one buffer again and again."""
    if type(data) is bytes:
        return data
    if not PyObject_CheckBuffer(data) and not hasattr(data, "__bytes__"):
        raise TypeError(f"a packet must be bytes, a buffer or layers, not {type(data).__name__}")
    data = bytes(data)
    return data if type(data) is bytes else bytes(memoryview(data))


cdef bint read_plain_address(text, rp_address *address) except -1:
    """False for whatever needs a zone, or the judgement of the target parser."""
    if type(text) is not str or not (<str>text).isascii():
        return False
    cdef Py_ssize_t size
    cdef const char *letters = PyUnicode_AsUTF8AndSize(text, &size)
    cdef uint8_t *first = packed(address)
    if strlen(letters) != <size_t>size or inet_pton(socket_family(address), letters, first) != 1:
        return False
    return first[0] != 0 and (address.family == RP_IPV4 or first[0] < 0xfe)


cdef class Outbox:
    """Takes one call's messages from an iterator, a batch at a time."""

    cdef rp_sys sys
    cdef rp_outgoing messages[RP_SEND_BATCH]
    cdef list owners
    cdef int first_unsent
    cdef object pending, locate, with_source
    cdef dict located
    cdef uint32_t family
    cdef bint header_included, is_darwin
    cdef Py_ssize_t checksum_offset
    cdef bytes checksum_source
    cdef uint8_t protocol
    cdef readonly Py_ssize_t sent, sent_bytes, skipped
    cdef object fault

    def __cinit__(self, messages, locate, with_source, uint32_t family, uint8_t protocol,
                  bint header_included, Py_ssize_t checksum_offset, bytes checksum_source not None,
                  bint is_darwin):
        self.pending, self.locate, self.with_source = iter(messages), locate, with_source
        self.owners, self.located = [], {}
        self.family, self.protocol = family, protocol
        self.header_included, self.is_darwin = header_included, is_darwin
        self.checksum_offset, self.checksum_source = checksum_offset, checksum_source

    cdef int read_address(self, given, rp_address *address) except -1:
        if read_plain_address(given, address):
            return 0
        found = self.located.get(given) if type(given) is str else None
        if found is None:
            found = self.locate(given)
            if type(given) is str and len(self.located) < 1024:
                self.located[given] = found
        cdef bytes value
        value, address.zone = found
        if <size_t>len(value) != address_size(address):
            raise ValueError("the address is of another family")
        memcpy(packed(address), bytes_of(value), len(value))
        return 0

    cdef str destination_in(self, bytes packet):
        cdef rp_address address
        address.family = self.family
        cdef size_t at = IPV4_DESTINATION_AT if self.family == RP_IPV4 else IPV6_DESTINATION_AT
        memcpy(packed(&address), bytes_of(packet) + at, address_size(&address))
        return host_text(&address)

    cdef bint lacks_source(self, bytes packet) noexcept:
        cdef size_t size = 4 if self.family == RP_IPV4 else 16
        cdef size_t end = IPV4_DESTINATION_AT if self.family == RP_IPV4 else IPV6_DESTINATION_AT
        cdef size_t at
        for at in range(end - size, end):
            if bytes_of(packet)[at]:
                return False
        return True

    cdef int require_header(self, bytes packet) except -1:
        cdef Py_ssize_t size = RP_IPV4_HEADER if self.family == RP_IPV4 else RP_IPV6_HEADER
        if len(packet) < size or bytes_of(packet)[0] >> 4 != self.family:
            raise OptionError(
                f"with header_included, a packet must begin with a whole IPv{self.family} header"
            )
        return 0

    cdef bytes with_checksum(self, bytes packet, rp_address *destination):
        if len(packet) - 2 < self.checksum_offset:
            raise OptionError(
                f"checksum_offset {self.checksum_offset} is outside a {len(packet)}-byte packet"
            )
        packet = writable_copy(packet)
        cdef uint8_t *field = bytes_of(packet) + self.checksum_offset
        rp_store16(field, 0)
        cdef uint8_t rest[8]
        covered = packet
        if self.checksum_source:
            memcpy(rest, packed(destination), 4)
            rp_store16(rest + 4, self.protocol)
            rp_store16(rest + 6, <uint32_t>len(packet))
            covered = self.checksum_source + (<char *>rest)[:sizeof(rest)] + packet
        cdef uint16_t value = checksum(covered)
        # To UDP, zero means that there is no checksum.
        rp_store16(field, 0xffff if value == 0 and self.protocol == RP_NEXT_UDP else value)
        return packet

    cdef int add(self, message) except -1:
        data, address = message, None
        if isinstance(message, (tuple, list)):
            if len(message) != 2:
                raise TypeError(f"a message is (packet, address), not {len(message)} items")
            data, address = message
        cdef bytes packet = as_bytes(data)
        if self.header_included:
            self.require_header(packet)
            if address is None:
                address = self.destination_in(packet)
            if type(data) is not bytes and self.lacks_source(packet):
                packet = as_bytes(self.with_source(data, address))
        elif address is None:
            raise TargetError("a packet needs an address, unless the socket has header_included")

        cdef rp_outgoing *slot = &self.messages[len(self.owners)]
        memset(slot, 0, sizeof(rp_outgoing))
        slot.address.family = self.family
        self.read_address(address, &slot.address)
        if self.header_included:
            packet = to_darwin(packet) if self.is_darwin else packet
        elif self.checksum_offset >= 0:
            packet = self.with_checksum(packet, &slot.address)
        slot.data, slot.length = bytes_of(packet), len(packet)
        self.owners.append(packet)
        return 0

    def refill(self):
        """Whether a message is left. A batch ends before a message that cannot be converted."""
        if self.first_unsent < len(self.owners) or self.fault is not None:
            return True
        self.owners, self.first_unsent = [], 0
        for message in self.pending:
            try:
                self.add(message)
            except Exception as fault:
                self.fault = fault
                return True
            if len(self.owners) == RP_SEND_BATCH:
                break
        return len(self.owners) > 0

    def send(self, sock):
        """Sends the batch, up to a message that fails. Returns that message's error, or None."""
        cdef rp_socket socket
        memset(&socket, 0, sizeof(socket))
        socket.descriptor, socket.type, socket.family = sock.fileno(), RP_RAW_SOCKET, self.family
        cdef int result = 0, count = <int>len(self.owners)
        with nogil:
            # A partial batch loses its errno, so the next call starts at the message that failed.
            while self.first_unsent < count and (result >= 0 or result == -EINTR):
                result = rp_sys_send(&self.sys, &socket, &self.messages[self.first_unsent],
                                     count - self.first_unsent) or -EAGAIN
                for _ in range(result):
                    self.sent_bytes += self.messages[self.first_unsent].length
                    self.sent += 1
                    self.first_unsent += 1
        if result < 0:
            return os_error(-result, host_text(&self.messages[self.first_unsent].address))
        return self.fault

    def skip(self):
        """Gives up the message that failed."""
        self.skipped += 1
        if self.first_unsent < len(self.owners):
            self.first_unsent += 1
        else:
            self.fault = None
