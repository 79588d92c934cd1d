# macOS keeps two fields of an IPv4 header in host order. Users see only the wire's order.


cdef inline void store_in_host_order(uint8_t *at, uint16_t value) noexcept:
    memcpy(at, &value, sizeof(value))


cdef inline uint16_t load_in_host_order(const uint8_t *at) noexcept:
    cdef uint16_t value
    memcpy(&value, at, sizeof(value))
    return value


cpdef bytes to_darwin(bytes packet):
    """A whole IPv4 packet as macOS wants it. As on Linux, the length is that of the bytes."""
    if len(packet) < RP_IPV4_HEADER:
        return packet
    packet = writable_copy(packet)
    cdef uint8_t *header = bytes_of(packet)
    store_in_host_order(header + LENGTH_AT, <uint16_t>len(packet))
    store_in_host_order(header + FRAGMENT_AT, rp_load16(header + FRAGMENT_AT))
    return packet


cpdef bytes from_darwin(bytes packet):
    """An IPv4 packet that macOS delivered, whole or truncated, as it was on the wire."""
    cdef size_t length = len(packet)
    if length < RP_IPV4_HEADER:
        return packet
    packet = writable_copy(packet)
    cdef uint8_t *header = bytes_of(packet)
    cdef size_t header_length = (header[0] & 0x0f) * 4
    rp_store16(header + LENGTH_AT, load_in_host_order(header + LENGTH_AT) + header_length)
    rp_store16(header + FRAGMENT_AT, load_in_host_order(header + FRAGMENT_AT))

    cdef size_t quoted_length_at = header_length + RP_ICMP_HEADER + LENGTH_AT
    if header[<int>PROTOCOL_AT] != RP_NEXT_ICMP or length < quoted_length_at + 2:
        return packet
    # Unreachable, source quench, time exceeded and parameter problem.
    if header[header_length] in (3, 4, 11, 12):
        rp_store16(header + quoted_length_at, load_in_host_order(header + quoted_length_at))
    return packet
