# What _wire.pyx uses of checksum.h, wire.h and stack.h.
from libc.stdint cimport uint8_t, uint16_t, uint64_t

cdef extern from "wire/stack.h" nogil:
    ctypedef enum rp_checksum_path:
        RP_CHECKSUM_PORTABLE
    rp_checksum_path rp_checksum_best_path()
    const char *rp_checksum_path_name(rp_checksum_path path)
    uint64_t rp_checksum_add_with(rp_checksum_path path, uint64_t sum, const uint8_t *data, size_t length)
    uint16_t rp_checksum_finish(uint64_t sum)

    enum:
        RP_IPV6_HEADER, RP_MAX_LAYERS, RP_ICMP_EXTENSION_HEADER
        RP_NEXT_ICMP, RP_NEXT_ICMPV6, RP_NEXT_IPV4, RP_NEXT_IPV6
        RP_WIRE_SHORT, RP_WIRE_SHORT_OPTIONS, RP_WIRE_BAD_VERSION, RP_WIRE_BAD_HEADER_LENGTH
        RP_WIRE_BAD_LENGTH, RP_WIRE_TOO_DEEP
        RP_DERIVED_HEADER_LENGTH, RP_DERIVED_LENGTH, RP_DERIVED_NEXT, RP_DERIVED_CHECKSUM
        RP_DERIVED_SEGMENTS_LEFT, RP_DERIVED_LAST_ENTRY, RP_DERIVED_QUOTE_LENGTH, RP_DERIVED_FILLER
        RP_SUM_RIGHT, RP_SUM_WRONG, RP_SUM_ABSENT, RP_SUM_UNCHECKED

    ctypedef struct rp_option:
        uint8_t kind
        const uint8_t *value
        size_t value_length
    size_t rp_option_read(const uint8_t *options, size_t length, rp_option *option)
    size_t rp_ipv6_option_read(const uint8_t *options, size_t length, rp_option *option)

    ctypedef struct rp_icmp_object:
        uint8_t class_number
        uint8_t type
        const uint8_t *value
        size_t value_length
    size_t rp_icmp_object_read(const uint8_t *objects, size_t length, rp_icmp_object *found)

    ctypedef struct rp_layer:
        size_t start, payload, trailer, end
        uint8_t filler, protocol, derived, sum_state
        uint16_t right_checksum
        uint8_t unread_status, unread_protocol
    ctypedef struct rp_piece:
        const uint8_t *header
        const uint8_t *trailer
        size_t header_length, trailer_length
        uint8_t protocol, derived
    ctypedef struct rp_stack:
        rp_layer layers[RP_MAX_LAYERS]
        size_t count
        rp_checksum_path path
        uint8_t overflowed
        size_t overflowed_layer
    int rp_stack_split(rp_stack *stack, uint8_t protocol, const uint8_t *packet, size_t length)
    size_t rp_stack_lay_out(rp_stack *stack, const rp_piece *pieces, size_t count, size_t payload_length)
    bint rp_stack_join(rp_stack *stack, const rp_piece *pieces, const uint8_t *payload, uint8_t *packet)
