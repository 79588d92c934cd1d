/* TCP and UDP headers. */
#include "wire/checksum.h"
#include "wire/wire.h"

enum { TCP_CHECKSUM_AT = 16 };

static void read_fixed_tcp(const uint8_t *segment, rp_tcp_header *header) {
    *header = (rp_tcp_header){
        .source_port = rp_load16(segment),
        .destination_port = rp_load16(segment + 2),
        .sequence = rp_load32(segment + 4),
        .acknowledgment = rp_load32(segment + 8),
        .header_length = (size_t)(segment[12] >> 4) * 4,
        .flags = rp_load16(segment + 12) & 0x0fff,
        .window = rp_load16(segment + 14),
        .checksum = rp_load16(segment + TCP_CHECKSUM_AT),
        .urgent = rp_load16(segment + 18),
    };
}

rp_wire_status rp_tcp_read(const uint8_t *segment, size_t length, rp_tcp_header *header) {
    if (length < RP_TCP_HEADER) return RP_WIRE_SHORT;
    read_fixed_tcp(segment, header);
    if (header->header_length < RP_TCP_HEADER) return RP_WIRE_BAD_HEADER_LENGTH;
    return header->header_length > length ? RP_WIRE_SHORT_OPTIONS : RP_WIRE_OK;
}

bool rp_tcp_read_quote(const uint8_t *segment, size_t length, rp_tcp_header *header) {
    if (length < RP_SHORTEST_QUOTE) return false;
    uint8_t padded[RP_TCP_HEADER] = {0};
    memcpy(padded, segment, length < sizeof padded ? length : sizeof padded);
    read_fixed_tcp(padded, header);
    return true;
}

void rp_tcp_write(uint8_t *segment, const rp_tcp_header *header) {
    rp_store16(segment, header->source_port);
    rp_store16(segment + 2, header->destination_port);
    rp_store32(segment + 4, header->sequence);
    rp_store32(segment + 8, header->acknowledgment);
    rp_store16(segment + 12, (uint32_t)(header->header_length / 4) << 12 | header->flags);
    rp_store16(segment + 14, header->window);
    rp_store16(segment + TCP_CHECKSUM_AT, header->checksum);
    rp_store16(segment + 18, header->urgent);
}

void rp_tcp_set_checksum(uint8_t *segment, size_t length, const rp_address *source,
                         const rp_address *destination) {
    rp_store16(segment + TCP_CHECKSUM_AT, 0);
    uint64_t sum = rp_pseudo_header_sum(source, destination, RP_NEXT_TCP, length);
    rp_store16(segment + TCP_CHECKSUM_AT, rp_checksum_finish(rp_checksum_add(sum, segment, length)));
}

rp_wire_status rp_udp_read(const uint8_t *datagram, size_t length, rp_udp_header *header) {
    if (length < RP_UDP_HEADER) return RP_WIRE_SHORT;
    *header = (rp_udp_header){
        .source_port = rp_load16(datagram),
        .destination_port = rp_load16(datagram + 2),
        .length = rp_load16(datagram + 4),
        .checksum = rp_load16(datagram + 6),
    };
    return RP_WIRE_OK;
}

void rp_udp_write(uint8_t *datagram, const rp_udp_header *header) {
    rp_store16(datagram, header->source_port);
    rp_store16(datagram + 2, header->destination_port);
    rp_store16(datagram + 4, header->length);
    rp_store16(datagram + 6, header->checksum);
}
